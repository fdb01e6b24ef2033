"""Labels that a model gives to unlabelled ground, for self-training.

A model that learns from its own detections grows surer of them. So with a fixed threshold, each
round would take in more objects than the last, and the count would drift. Here the number of
objects is settled once, and later models only decide which ones they are.
"""

from collections.abc import Sequence

import numpy as np
from omegaconf import DictConfig

from speckdet.config.building import build
from speckdet.data.dataset import Sample
from speckdet.imagery.view import View
from speckdet.inference.runner import Runner
from speckdet.loading.crops import CropSampler
from speckdet.loading.image_cache import ImageCache
from speckdet.structures.detections import Detections
from speckdet.structures.labels import ANY_CLASS, Labels
from speckdet.training.chips import LOWEST_SCORE, Chip, detect_in

#: In the model's px: how much unlabelled ground is learned from.
UNLABELLED_PIXELS = 32e6
#: A threshold that a count sets stays within this.
THRESHOLD_RANGE = (0.15, 0.9)
#: As shares of the number of objects: the best detections, which become labels, and those up to
#: which the next are ignored. The rest is background.
_LABELLED, _IGNORED = 0.85, 1.3
_FEWEST_TO_COUNT = 10
#: Of the crops that are placed on objects, at least this share are on true labels.
_TRUE_SHARE = 0.3


def counts_at(found: Sequence[Detections], thresholds: Sequence[float]) -> list[float]:
    reported = Detections.join(found).above(thresholds)
    return np.bincount(reported.classes, minlength=len(thresholds)).astype(float).tolist()


def thresholds_for_counts(found: Sequence[Detections], counts: Sequence[float]) -> list[float]:
    """For each class, the score that just so many of the detections reach."""
    joined = Detections.join(found)
    thresholds = []
    for number, count in enumerate(counts):
        scores = np.sort(joined.scores[joined.classes == number])[::-1]
        steps = np.concatenate([[1], scores, [LOWEST_SCORE]])
        # Halfway between the last that is kept and the next.
        thresholds.append(round(float(np.interp(count + 0.5, np.arange(len(steps)), steps)), 6))
    return thresholds


def thresholds_by_count(
    found: Sequence[Detections], counts: Sequence[float], otherwise: Sequence[float]
) -> list[float]:
    """A model's own. A class with too few objects to go by takes its score from `otherwise`."""
    by_count = np.clip(thresholds_for_counts(found, counts), *THRESHOLD_RANGE)
    return np.where(np.less(counts, _FEWEST_TO_COUNT), otherwise, by_count).tolist()


def pseudo_labels(chips: Sequence[Chip], runner: Runner, counts: Sequence[float]) -> list[Labels]:
    """`counts` are how many objects of each class the chips are taken to hold."""
    found = detect_in(chips, runner)
    doubtful = thresholds_for_counts(found, [2 * count for count in counts])
    # Averaging over flips and turns takes eight times as long, and most ground is plainly empty.
    rows = [row for row, detections in enumerate(found) if len(detections.above(doubtful))]
    for row, averaged in zip(rows, detect_in([chips[row] for row in rows], runner, augment=True)):
        found[row] = averaged
    sure = np.array(thresholds_for_counts(found, [_LABELLED * count for count in counts]))
    doubtful = thresholds_for_counts(found, [_IGNORED * count for count in counts])
    labels = []
    for detections in found:
        kept = detections.above(doubtful)
        ignored = kept.scores < sure[kept.classes]
        labels.append(Labels(kept.geometry, np.where(ignored, ANY_CLASS, kept.classes), ignored))
    return labels


def as_sample(chip: Chip, labels: Labels) -> Sample:
    return Sample(chip.view.scene, 0, "", labels, labels)


def image_cache(cfg: DictConfig, chips: Sequence[Chip], views: Sequence[View] = ()) -> ImageCache:
    """Of the `views`, and then the chips."""
    loader = cfg.dataloader
    views = [*views, *(chip.view for chip in chips)]
    return ImageCache(views, loader.cache_megabytes, loader.disk_cache_megabytes)


def mixed_crops(
    cfg: DictConfig,
    true: Sequence[Sample],
    guessed: Sequence[Sample],
    images: ImageCache,
    runs: int = 1,
) -> CropSampler:
    """Of both kinds of labels. `images` has the views of `true`, and then those of `guessed`.
    `runs` is how many of this length the model will then have had.
    """
    true_objects = sum(len(sample.labels.objects) for sample in true)
    guessed_objects = sum(len(sample.labels.objects) for sample in guessed)
    weight = max(1, _TRUE_SHARE / (1 - _TRUE_SHARE) * guessed_objects / true_objects)
    crops = build(
        cfg.dataloader.crops,
        samples=[*true, *guessed],
        images=images,
        seed=cfg.train.seed,
        weights=[weight] * len(true) + [1] * len(guessed),
    )
    # As varied as for the true labels alone: a model learns nothing from crops that it already
    # gets right.
    crops.plan_for(runs * cfg.train.max_iter * cfg.dataloader.batch_size, true_objects)
    return crops
