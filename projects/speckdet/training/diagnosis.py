"""Saying that a run has learned next to nothing, and the likely cause."""

import logging
from collections.abc import Callable, Sequence

from omegaconf import DictConfig

from speckdet.data.dataset import Sample
from speckdet.evaluation.scoring import Evaluation
from speckdet.model_files.info import ModelInfo
from speckdet.training.mappers import reads_whole_images
from speckdet.training.prepare_data import TrainingData

logger = logging.getLogger(__name__)
#: A model with less AP is of no use.
_LEAST_AP = 2
#: A shorter run is only a trial.
_LEAST_STEPS = 200
#: So many training images show whether a model has learned at least those.
_IMAGES = 8
#: It takes so many validation objects to tell that a model fails on those alone.
_LEAST_OBJECTS = 20


def report_if_useless(
    cfg: DictConfig,
    data: TrainingData,
    info: ModelInfo,
    validation: Evaluation | None,
    score: Callable[[Sequence[Sample]], Evaluation],
) -> None:
    """Without validation, the run is judged by `score` on some of its training images. A handful
    of validation objects may all be missed by a useful model, so they don't condemn one.
    """
    if validation and _is_useful(validation):
        return
    if cfg.train.max_iter < _LEAST_STEPS:
        if validation:
            _warn(f"The run is too short. Raise train.max_iter from {cfg.train.max_iter}.")
        return
    occupied = [sample for sample in data.train if len(sample.labels.objects)]
    if _is_useful(score(occupied[:: -(-len(occupied) // _IMAGES)])):
        if validation and sum(len(sample.labels.objects) for sample in data.val) >= _LEAST_OBJECTS:
            _warn(
                "It does find the objects that it was trained on, so the validation images are "
                "unlike those, or labelled otherwise. Label more of such ground for training."
            )
    elif not reads_whole_images(cfg) and info.largest_side > cfg.dataloader.crops.size:
        _warn(
            f"Its objects reach {info.largest_side:.0f} px, and don't fit its crops of "
            f"{cfg.dataloader.crops.size} px. Raise dataloader.crops.size, or lower data.zoom."
        )
    else:
        _warn(
            "It does not even find the objects that it was trained on. See in the report whether "
            "the labels lie on them. If they do, try a longer run, or another optimizer.lr."
        )


def _is_useful(evaluation: Evaluation) -> bool:
    ap = evaluation.metrics["AP"]
    return ap is None or ap >= _LEAST_AP  # With no objects, there is nothing to judge by.


def _warn(cause: str) -> None:
    logger.warning("The model's AP is near 0, so it is of no use yet. %s", cause)
