"""The imagery of `--learn-from`, without any ground that is scored or labelled."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import shapely

from speckdet.data.checks.samples import unlabelled_sample
from speckdet.data.dataset import Dataset, Sample, area_of
from speckdet.data.splits.leaks import SLIVER, gap_for, ground_of, same_views
from speckdet.data.splits.train_val import TrainValSplit, image_marks
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.footprints import moved, neighbours
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.sources import find_sources
from speckdet.imagery.io.urls import is_url, public_name
from speckdet.model_files.run_record import Inherited
from speckdet.progress import track

logger = logging.getLogger(__name__)


def open_unlabelled(
    inputs: str | Sequence[str], dataset: Dataset, split: TrainValSplit, stack_bands: bool
) -> list[Sample]:
    """With no labels to compare, any view of scored ground is taken to show the same objects."""
    inputs = [inputs] if isinstance(inputs, str) else inputs
    if url := next(filter(is_url, inputs), None):
        raise SpeckDetError(f"{public_name(url)}: --learn-from takes no URL. Download the scene.")
    sources = find_sources(inputs, stack_bands)
    tracked = track(sources, "Checking unlabelled images", len(sources))
    samples = [unlabelled_sample(open_scene(source)) for source in tracked]
    samples = list({sample.digest: sample for sample in samples}.values())
    taken = _taken_ground(samples, dataset, split)
    gap = gap_for(split.train)
    kept = []
    for row, sample in enumerate(samples):
        if row not in taken:
            kept.append(sample)
            continue
        rest = area_of(sample).difference(shapely.union_all(taken[row]).buffer(gap))
        if not rest.buffer(-SLIVER).is_empty:
            kept.append(sample.within(rest))
    if not kept:
        raise SpeckDetError(
            f"{inputs[0]}: all of the ground that --learn-from names is labelled or scored in "
            f"{dataset.root}. Pass other imagery, or leave the flag out."
        )
    logger.info(
        "Unlabelled images: %d. Left out as labelled or scored: %d, and a part of %d.",
        len(kept),
        len(samples) - len(kept),
        sum(sample.area is not None for sample in kept),
    )
    return kept


def seen_unlabelled(
    samples: Sequence[Sample], train: Sequence[Sample], before: Inherited
) -> Inherited:
    """So that `eval` leaves them out later. A part of a map is known by its ground. A plain image
    has none, so one whose other parts are in `train` counts as seen whole.
    """
    plain = {sample.digest for sample in train if not sample.scene.ground}
    marks = image_marks([s for s in samples if s.area is None or s.digest in plain])
    ground = shapely.union_all([shapely.from_wkb(before.ground), ground_of(samples)])
    return Inherited(sorted({*before.images, *marks}), ground.wkb_hex if ground else None)


def _taken_ground(
    samples: Sequence[Sample], dataset: Dataset, split: TrainValSplit
) -> dict[int, list[shapely.Geometry]]:
    """By row, in its pixels."""
    labelled = defaultdict(list)
    for sample in chain(*dataset.splits.values()):
        labelled[sample.digest].append(area_of(sample))
    taken: dict[int, list[shapely.Geometry]] = defaultdict(list)
    for row, sample in enumerate(samples):
        if sample.digest in labelled:
            taken[row] += labelled[sample.digest]
    scored = [*split.val, *dataset.splits.get("val", ()), *dataset.splits.get("test", ())]
    if not scored:
        return taken
    for row, other, _ in same_views(samples, scored):
        if samples[row].digest != scored[other].digest:
            taken[row].append(area_of(samples[row]))
    scenes = [sample.scene for sample in samples]
    for row, other in neighbours(scenes, [sample.scene for sample in scored]):
        ground = moved(area_of(scored[other]), scored[other].scene, scenes[row])
        if ground.intersects(area_of(samples[row]).buffer(-SLIVER)):
            taken[row].append(ground)
    return taken
