"""Fine-tuning on data that the starting model has seen, without validating on what it learned."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from speckdet.data.dataset import Dataset, Sample
from speckdet.data.division import Division, image_marks, recorded_division
from speckdet.errors import SpeckDetError
from speckdet.model_files.lookup import find_model
from speckdet.model_files.run_record import read_run_record
from speckdet.model_files.stored_graph import read_graphs
from speckdet.own_files import RUN_RECORD

logger = logging.getLogger(__name__)


def divide_after(
    start: str | Path, dataset: Dataset, divide: Callable[[list[Sample]], Division]
) -> Division:
    """`start` is `train.init_checkpoint`, and `divide` is handed what its run held out."""
    seen: set[str] = set()
    with suppress(SpeckDetError):  # Such as Detectron2's weights. Loading it reports any fault.
        seen.update(read_graphs(find_model(start))[1].training_images or ())
    division = divide(held := _held_out_by(start, dataset, seen))
    is_held_again = held and division.val and division.val[0] is held[0]
    if not is_held_again and (count := sum(mark in seen for mark in image_marks(division.val))):
        logger.warning(
            "%s was trained on %d of the validation images, so their scores may flatter this run. "
            "Start from its run folder, or add a val split that it has not seen.",
            start,
            count,
        )
    return division


def _held_out_by(start: str | Path, dataset: Dataset, seen: set[str]) -> list[Sample]:
    """What its run held out of this data set, with today's labels."""
    with suppress(SpeckDetError):
        record = read_run_record(find_model(start).with_name(RUN_RECORD))
        earlier = recorded_division(dataset, record)
        # A model file of format 1 has no marks, so there the images' names have to do.
        if earlier.held_out and (not seen or seen & set(image_marks(earlier.train))):
            return earlier.val
    return []
