"""Fine-tuning on data that the starting model has seen, without validating on what it learned."""

import logging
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


def images_seen_by(start: str | Path | None) -> set[str]:
    """The marks of the images that `train.init_checkpoint` was trained on, if it says."""
    with suppress(SpeckDetError):  # Such as Detectron2's weights. Loading it reports any fault.
        if start:
            return set(read_graphs(find_model(start))[1].training_images or ())
    return set()


def held_out_by(start: str | Path | None, dataset: Dataset) -> list[Sample]:
    """What its run held out of this data set, with today's labels."""
    with suppress(SpeckDetError):
        if start and (record := read_run_record(find_model(start).with_name(RUN_RECORD))):
            earlier, seen = recorded_division(dataset, record), images_seen_by(start)
            # A model file of format 1 has no marks, so there the images' names have to do.
            if earlier.held_out and (not seen or seen & set(image_marks(earlier.train))):
                return earlier.val
    return []


def warn_if_seen(start: str | Path | None, division: Division, held: list[Sample]) -> None:
    seen = images_seen_by(start)
    if not (held and division.val and division.val[0] is held[0]) and (
        count := sum(m in seen for m in image_marks(division.val))
    ):
        logger.warning(
            "%s was trained on %d of the validation images, so their scores may flatter this run. "
            "Start from its run folder, or add a val split that it has not seen.",
            start,
            count,
        )
