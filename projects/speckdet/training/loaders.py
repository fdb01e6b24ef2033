"""A config's `dataloader.train`, `dataloader.test` and `dataloader.evaluator`, built."""

import os
from collections.abc import Iterable

import torch
from detectron2.evaluation import DatasetEvaluator
from omegaconf import DictConfig

from speckdet.config.building import build, resolved
from speckdet.data.catalog import Listing, listing, register_samples
from speckdet.data.loading.mapper import SceneMapper
from speckdet.data.registered import path_of
from speckdet.errors import SpeckDetError
from speckdet.evaluation.evaluator import AITODEvaluator
from speckdet.loading.batches import Batch, Crops, MappedImages, StepLoader
from speckdet.machine import usable_cores
from speckdet.modeling.devices import choose_device
from speckdet.training.mappers import mapper_of
from speckdet.training.plan import Fit, Plan
from speckdet.training.sources import set_names

#: The validation images in the catalog, if the config names no registered set.
VALIDATION = "speckdet_validation"
#: Each holds two batches.
_MOST_WORKERS = 12


def train_loader(plan: Plan) -> Iterable[Batch]:
    cfg = plan.cfg
    mapper = mapper_of(plan.cfg, "train")
    settings = resolved(cfg.dataloader.train)
    device = choose_device(cfg.train.device)
    if isinstance(mapper, SceneMapper):
        mapper.read_as(plan.info.input_spec._replace(zoom=1), plan.options, plan.crops.images.views)
    if settings.get("num_workers", 0) is None:
        settings["num_workers"] = default_workers(device)
    if settings["_target_"] is not StepLoader:
        given = {"mapper": mapper} if "mapper" in settings else {}
        given |= {"dataset": _training_images(plan)} if "dataset" in settings else {}
        return build({k: v for k, v in settings.items() if k not in given}, **given)
    del settings["mapper"]
    if mapper is None:
        return build(settings, source=Crops(plan.crops, plan.info.channel_order, device))
    return build(settings, source=MappedImages(_training_images(plan), mapper, cfg.train.seed))


def default_workers(device: torch.device) -> int:
    """A GPU's share of the cores, but for the trainer's own. A CPU needs them all for the model."""
    share = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(share - 1, _MOST_WORKERS)) if device.type == "cuda" else 0


def _training_images(plan: Plan) -> Listing:
    """Without those that are held out, or that validation also shows."""
    cfg = plan.cfg
    samples = plan.train_val.train
    if cfg.data.source or not set_names(cfg, "train"):
        return listing(samples, len(plan.info.classes), training=True)
    images = build(cfg.dataloader.train.dataset)
    paths = {sample.path for sample in samples}
    kept = [image for image in images if path_of(image) in paths]
    if len(kept) < len(images) and cfg.dataloader.train.get("sampler"):
        raise SpeckDetError(
            f"The loader's sampler counts on all {len(images)} images, but only {len(kept)} "
            "are for training. Name a validation set in dataloader.test, and set "
            "data.find_leaks=False."
        )
    return kept


def scored_names(fit: Fit) -> list[str]:
    if names := set_names(fit.cfg, "test"):
        return names
    register_samples(VALIDATION, fit.scored, fit.info.classes)
    return [VALIDATION] if fit.scored else []


def test_loader(fit: Fit, name: str) -> Iterable[Batch]:
    """Of whole images. By default they are as `Detector` would give them to the model."""
    settings = resolved(fit.cfg.dataloader.test)
    input_spec = fit.info.input_spec
    own = mapper_of(fit.cfg, "test")
    mapper = own or SceneMapper(False, image_format=fit.info.channel_order)
    if isinstance(mapper, SceneMapper):
        mapper.read_as(input_spec._replace(zoom=1) if own else input_spec, fit.options)
    if "names" in settings["dataset"]:
        settings["dataset"]["names"] = name
    return build(settings | {"mapper": None}, mapper=mapper)


def evaluator(cfg: DictConfig, name: str) -> DatasetEvaluator:
    if not (settings := resolved(cfg.dataloader.evaluator)):
        return AITODEvaluator(name)
    named = isinstance(settings, dict) and "dataset_name" in settings
    return build(settings | {"dataset_name": name} if named else settings)
