"""The data that a config names."""

from omegaconf import DictConfig, OmegaConf

from speckdet.config.building import resolved
from speckdet.data.catalog import listing
from speckdet.data.class_subset import keep_classes
from speckdet.data.dataset import Dataset
from speckdet.data.formats.label_file import LabelFile
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.registered import Listed, is_registered, listed, open_listed
from speckdet.errors import SpeckDetError
from speckdet.inference.options import Options
from speckdet.training.mappers import reads_whole_images


def set_names(cfg: DictConfig, loader: str) -> list[str]:
    """The registered sets that `dataloader.train` or `dataloader.test` names."""
    names = resolved(OmegaConf.select(cfg, f"dataloader.{loader}.dataset.names")) or []
    return [names] if isinstance(names, str) else list(names)


def open_data(cfg: DictConfig, ask: bool = True) -> Dataset:
    """With the set that `dataloader.test` names, if any, as its `validation_split`."""
    return _narrowed(cfg, _open_whole(cfg, ask))


def _narrowed(cfg: DictConfig, dataset: Dataset) -> Dataset:
    names = resolved(cfg.data.classes)
    if not names:
        return dataset
    return keep_classes(dataset, list(map(str, names if isinstance(names, list) else [names])))


def _open_whole(cfg: DictConfig, ask: bool) -> Dataset:
    source = _source(cfg)
    test = set_names(cfg, "test")
    if not source:
        raise SpeckDetError("This config names no data. Pass --data, or set data.source.")
    if is_registered(source):
        splits = {cfg.data.train_split: listed(source)}
    else:
        dataset = open_dataset(str(source), label_options(cfg, ask))
        if not test:
            return dataset
        images = listing(dataset.split(cfg.data.train_split), len(dataset.classes), training=False)
        file = LabelFile(dataset.root, class_names=dataset.classes)
        splits = {cfg.data.train_split: [Listed(file, images, dataset.is_benchmark)]}
    if test:
        splits.setdefault(validation_split(cfg), listed(test))
    return open_listed(splits, label_options(cfg))


def validation_split(cfg: DictConfig) -> str | None:
    if not (test := set_names(cfg, "test")):
        return cfg.data.val_split
    return cfg.data.train_split if test in (_source(cfg), [_source(cfg)]) else "val"


def _source(cfg: DictConfig) -> str | list[str]:
    return resolved(cfg.data.source) or set_names(cfg, "train")


def label_options(cfg: DictConfig, ask: bool = True) -> LabelOptions:
    keys = ("format", "class_field", "aoi", "unlabelled", "shape", "match_distance")
    return LabelOptions(
        **{key: cfg.data[key] for key in keys},
        model_shape=None if takes_any_shape(cfg) else "box",
        ask=ask,
    )


def takes_any_shape(cfg: DictConfig) -> bool:
    """A model says so by having a `shape`. Detectron2's mappers know only upright boxes."""
    return "shape" in cfg.model.keys() and not reads_whole_images(cfg)  # noqa: SIM118


def open_scored(cfg: DictConfig) -> tuple[Dataset, str | None]:
    """The data to score, and its split. None is val, or else test."""
    if test := set_names(cfg, "test"):
        return _narrowed(cfg, open_listed({"val": listed(test)}, label_options(cfg))), "val"
    dataset = open_data(cfg, ask=False)
    split = cfg.data.val_split
    return dataset, None if split == "val" else split or "test"


def read_options(cfg: DictConfig) -> Options:
    """How the config's images are to be read."""
    keys = ("band_names", "unit", "value_scale", "value_offset", "resolution", "resample")
    return Options(**{key: resolved(cfg.data[key]) for key in keys})
