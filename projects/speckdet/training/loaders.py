"""A config's `dataloader.train`, `dataloader.test` and `dataloader.evaluator`, built."""

import os
from collections.abc import Iterable
from copy import deepcopy

import torch
from detectron2.evaluation import DatasetEvaluator
from omegaconf import DictConfig

from speckdet.config.building import build, resolved
from speckdet.data.catalog import Listing, listing, register_samples
from speckdet.data.dataset import Sample
from speckdet.data.loading.mapper import SceneMapper
from speckdet.data.registered import path_of
from speckdet.errors import SpeckDetError
from speckdet.evaluation.evaluator import AITODEvaluator
from speckdet.loading.batches import Batch, Crops, MappedImages, StepLoader
from speckdet.loading.crops import CropSampler
from speckdet.loading.image_cache import ImageCache
from speckdet.machine import usable_cores
from speckdet.modeling.devices import choose_device
from speckdet.training.fit_config import model_input
from speckdet.training.mappers import mapper_of
from speckdet.training.prepare_data import TrainingData
from speckdet.training.sources import read_options, set_names

#: The validation images in the catalog, if the config names no registered set.
VALIDATION = "speckdet_validation"
#: Each holds two batches.
_MOST_WORKERS = 12


def train_loader(
    cfg: DictConfig, data: TrainingData, crops: CropSampler | None = None
) -> Iterable[Batch]:
    """`crops` take the place of those of the training images."""
    settings = resolved(cfg.dataloader.train)
    device = choose_device(cfg.train.device)
    mapper = mapper_of(cfg, "train")
    if isinstance(mapper, SceneMapper):
        mapper.read_as(data.input_spec, data.options, data.views)
    if settings.get("num_workers", 0) is None:
        settings["num_workers"] = default_workers(device)
    if settings["_target_"] is not StepLoader:
        given = {"mapper": mapper} if "mapper" in settings else {}
        given |= {"dataset": _training_images(cfg, data)} if "dataset" in settings else {}
        return build({k: v for k, v in settings.items() if k not in given}, **given)
    del settings["mapper"]
    if mapper is None:
        crops = crops or crop_sampler(cfg, data)
        return build(settings, source=Crops(crops, cfg.data.model_input.channel_order, device))
    return build(settings, source=MappedImages(_training_images(cfg, data), mapper, cfg.train.seed))


def crop_sampler(cfg: DictConfig, data: TrainingData) -> CropSampler:
    loader = cfg.dataloader
    views = [view.enlarged(cfg.data.model_input.zoom) for view in data.views]
    images = ImageCache(views, loader.cache_megabytes, loader.disk_cache_megabytes)
    crops = build(loader.crops, samples=data.train, images=images, seed=cfg.train.seed)
    crops.plan_for(cfg.train.max_iter * loader.batch_size)
    return crops


def default_workers(device: torch.device) -> int:
    """A GPU's share of the cores, but for the trainer's own. A CPU needs them all for the model."""
    share = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(share - 1, _MOST_WORKERS)) if device.type == "cuda" else 0


def _training_images(cfg: DictConfig, data: TrainingData) -> Listing:
    """Without those that are held out, or that validation also shows."""
    if cfg.data.source or not set_names(cfg, "train"):
        return listing(data.train, len(data.dataset.classes), training=True)
    _require_all_classes(cfg, "train")
    images = build(cfg.dataloader.train.dataset)
    paths = {sample.path for sample in data.train}
    kept = [image for image in images if path_of(image) in paths]
    if len(kept) < len(images) and cfg.dataloader.train.get("sampler"):
        raise SpeckDetError(
            f"The loader's sampler counts on all {len(images)} images, but only {len(kept)} "
            "are for training. Name a validation set in dataloader.test, and set "
            "data.find_leaks=False."
        )
    return kept


def with_test_set(cfg: DictConfig, samples: list[Sample], classes: list[str]) -> DictConfig:
    """A copy for Detectron2's `test`, which scores the sets in `DATASETS.TEST`. They are those that
    `dataloader.test` names, or else these images.
    """
    names = set_names(cfg, "test")
    if names:
        _require_all_classes(cfg, "test")
    elif samples:
        register_samples(VALIDATION, samples, classes)
        names = [VALIDATION]
    cfg = deepcopy(cfg)
    cfg.DATASETS = {"TEST": names}
    return cfg


def _require_all_classes(cfg: DictConfig, loader: str) -> None:
    """Detectron2's loaders and evaluators take a registered set's own class numbers."""
    if cfg.data.classes:
        raise SpeckDetError(
            f"--classes can't narrow the set that dataloader.{loader}.dataset names. Name the "
            "data with --data instead, or register a set that has only those classes."
        )


def test_loader(cfg: DictConfig, name: str) -> Iterable[Batch]:
    """Of whole images. By default they are as `Detector` would give them to the model."""
    settings = resolved(cfg.dataloader.test)
    input_spec, channel_order = model_input(cfg)
    if mapper := mapper_of(cfg, "test"):
        input_spec = input_spec._replace(zoom=1)  # That zoom is the mapper's own doing.
    else:
        mapper = SceneMapper(False, image_format=channel_order)
    if isinstance(mapper, SceneMapper):
        mapper.read_as(input_spec, read_options(cfg))
    if "names" in settings["dataset"]:
        settings["dataset"]["names"] = name
    return build(settings | {"mapper": None}, mapper=mapper)


def evaluator(cfg: DictConfig, name: str) -> DatasetEvaluator:
    if not (settings := resolved(cfg.dataloader.evaluator)):
        return AITODEvaluator(name)
    named = isinstance(settings, dict) and "dataset_name" in settings
    return build(settings | {"dataset_name": name} if named else settings)
