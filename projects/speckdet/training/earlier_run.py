"""What fine-tuning keeps of the run before: its network's sizes, what it saw and held out."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import shapely
from omegaconf import DictConfig

from speckdet.data.dataset import Dataset, Sample, area_of
from speckdet.data.splits.hold_out import TrainAndVal
from speckdet.data.splits.leaks import ground_in, ground_of
from speckdet.data.splits.train_val import TrainValSplit, image_marks, recorded_split
from speckdet.errors import SpeckDetError
from speckdet.model_files.architecture import block_name, describe, stored_argument
from speckdet.model_files.lookup import find_model
from speckdet.model_files.run_record import Inherited, read_run_record
from speckdet.model_files.stored_graph import read_graphs
from speckdet.own_files import RUN_RECORD

logger = logging.getLogger(__name__)


def divide_after(
    start: str | Path, dataset: Dataset, divide: Callable[[TrainAndVal | None], TrainValSplit]
) -> TrainValSplit:
    """`start` is `train.init_checkpoint`, and `divide` is handed how its run used this data."""
    seen: set[str] = set()
    with suppress(SpeckDetError):  # Such as Detectron2's weights. Loading it reports any fault.
        seen.update(read_graphs(find_model(start))[1].training_images or ())
    earlier = _split_of(start, dataset, seen)
    train_val = divide(earlier)
    trained_areas = {sample.path: area_of(sample) for sample in earlier.train} if earlier else {}
    ground = _ground_of_run(start)

    def was_seen(sample: Sample, mark: str) -> bool:
        if mark not in seen:
            return not ground_in(sample, ground).is_empty
        area = area_of(sample)
        return area.intersection(trained_areas.get(sample.path, area)).area > 0

    if count := sum(map(was_seen, train_val.val, image_marks(train_val.val))):
        logger.warning(
            "%s was trained on %d of the validation images or on their ground, so their scores may "
            "flatter this run. Start from its run folder, or add a val split that it has not seen.",
            start,
            count,
        )
    return train_val


def _split_of(start: str | Path, dataset: Dataset, seen: set[str]) -> TrainAndVal | None:
    """What its run trained on and held out of this data set, with today's labels."""
    with suppress(SpeckDetError):
        record = read_run_record(find_model(start).with_name(RUN_RECORD))
        earlier = recorded_split(dataset, record)
        # A model file of format 1 has no marks, so there the images' names have to do.
        marks = image_marks(earlier.train)
        train = [sample for sample, mark in zip(earlier.train, marks) if mark in seen or not seen]
        if train and (seen or earlier.held_out):
            return TrainAndVal(train, earlier.val if earlier.held_out else [])
    return None


def inherited_from(start: str | Path, train: Sequence[Sample]) -> Inherited:
    """What `start` and the models before it were trained on, apart from `train`."""
    try:
        info = read_graphs(find_model(start))[1]
    except SpeckDetError:  # Such as Detectron2's weights. Loading it reports any fault.
        return Inherited()
    images = sorted(set(info.training_images or ()) - set(image_marks(train)))
    ground = _ground_of_run(start)
    return Inherited(images, ground.difference(ground_of(train)).wkb_hex if ground else None)


def _ground_of_run(start: str | Path) -> shapely.Geometry:
    """With that of the models before it. Empty without its run's record."""
    grounds = []
    with suppress(SpeckDetError):
        path = find_model(start)
        record = read_run_record(path.with_name(RUN_RECORD))
        if record["data"].get("train") == read_graphs(path)[1].trained_on:
            grounds = [record.get("training_ground"), Inherited.of(record).ground]
    return shapely.union_all(shapely.from_wkb(grounds))


def take_start_sizes(cfg: DictConfig, record: dict[str, Any] | None) -> None:
    """A run that goes on has them in its `record`, whatever has become of its first weights."""
    if record:
        return take_sizes(record["config"]["model"], cfg)
    with suppress(SpeckDetError):  # Loading it reports any fault.
        take_sizes(read_graphs(find_model(cfg.train.init_checkpoint))[1].architecture, cfg)


def take_sizes(model: dict[str, Any], cfg: DictConfig) -> None:
    """Give the config's backbone the widths and depths of a stored one of the same kind."""
    backbone = cfg.model.get("backbone") or {}
    stored = model.get("backbone") or {}
    kind: Any = backbone.get("_target_")
    if hasattr(kind, "sizes") and block_name(stored.get("_target_")) == block_name(describe(kind)):
        for name in kind.sizes:
            size = stored_argument(stored, [name])
            if size != backbone.get(name, size):
                logger.info("model.backbone.%s is %s, as in the trained model.", name, size)
            if name in backbone or name in stored:
                backbone[name] = size
