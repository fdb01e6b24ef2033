"""Trained weights in a model whose code or settings come from a config."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf
from torch import nn

from speckdet.config.building import build, resolved
from speckdet.config.loading import completed
from speckdet.data.splits.train_val import divide
from speckdet.errors import SpeckDetError
from speckdet.fitting.objects import TrainingObjects
from speckdet.model_files.architecture import describe, revive_with_code, stored_argument
from speckdet.model_files.detectron2_weights import Weights, read_weights
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_detectron2s
from speckdet.model_files.model_file import load_weights, read_model
from speckdet.training.earlier_run import take_sizes
from speckdet.training.fit_config import fit_config, fit_model, model_info, set_model_input
from speckdet.training.prepare_data import prepare_data, training_data
from speckdet.training.sources import open_scored

#: What a model's settings may refer to that only training works out.
_FITTED = ("${data.fit.", "${train.", "${dataloader.")


def model_as_trained(cfg: DictConfig, source: str | Path) -> tuple[nn.Module, ModelInfo]:
    """The model that `source` describes, for whose code the config vouches.

    Detectron2's own weight files describe nothing, so there the config gives the settings too.
    """
    weights = _read(source)
    if (info := weights.info) is None:
        cfg, info = _fitted_anew(cfg)
        model = build(cfg.model)
        _load(model, weights, source)
        return model, info
    try:
        model = build(revive_with_code(info.architecture, resolved(cfg.model)))
    except ValueError as error:
        raise SpeckDetError(f"{source}: {error}. Pass the config that trained it.") from error
    _load(model, weights, source)
    return model, info


def model_as_configured(
    cfg: DictConfig, source: str | Path, build_model: Callable[[DictConfig], nn.Module]
) -> tuple[nn.Module, ModelInfo, DictConfig]:
    """The config's own model, overrides and all, and the fitted config that it was built from.

    What is fitted to the data comes from the file of the weights, if that is SpeckDet's.
    """
    weights = _read(source)
    if info := weights.info:
        cfg = _fitted_as_stored(cfg, info, source)
    else:
        cfg, info = _fitted_anew(cfg)
    model = build_model(cfg)
    _load(model, weights, source)
    return model, replace(info, architecture=describe(cfg.model)), cfg


def _read(source: str | Path) -> Weights:
    return read_weights(str(source)) if is_detectron2s(source) else Weights(*read_model(source))


def _load(model: nn.Module, weights: Weights, source: str | Path) -> None:
    expected = model.state_dict()
    tensors = weights.named_as(expected)
    if is_detectron2s(source):  # Its checkpointer passes over what the model lacks.
        tensors = {name: tensor for name, tensor in tensors.items() if name in expected}
    load_weights(model, tensors, source)


def _fitted_as_stored(cfg: DictConfig, info: ModelInfo, source: str | Path) -> DictConfig:
    cfg = completed(cfg)
    take_sizes(info.architecture, cfg)
    for path, reference in _references(OmegaConf.to_container(cfg.model)):
        if not _is_settled(cfg, reference):
            key = ".".join(["model", *map(str, path)])
            try:
                OmegaConf.update(cfg, key, stored_argument(info.architecture, path), merge=False)
            except LookupError:
                raise SpeckDetError(
                    f"{source} has no {key}, so it is not this config's model. Pass the config "
                    "that trained it."
                ) from None
    fitted = resolved(cfg.data.fit)
    cfg.data.fit = {name: value for name, value in fitted.items() if not isinstance(value, dict)}
    no_objects = TrainingObjects(np.zeros((0, 2)), shape=info.shape)
    fit_model(cfg, len(info.classes), info.scaling.channels, no_objects)
    set_model_input(cfg, info.input_spec, info.channel_order)
    return cfg


def _references(node: Any, path: tuple = ()) -> list[tuple[tuple, str]]:
    if isinstance(node, dict | list):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        return [found for name, child in children for found in _references(child, (*path, name))]
    return [(path, node)] if isinstance(node, str) and node.startswith(_FITTED) else []


def _is_settled(cfg: DictConfig, reference: str) -> bool:
    """The config has a value in place of the call that would fit one."""
    name = reference[2:-1]
    return name.startswith("data.fit.") and not isinstance(OmegaConf.select(cfg, name), DictConfig)


def _fitted_anew(cfg: DictConfig) -> tuple[DictConfig, ModelInfo]:
    """To the training data. Where nothing is fitted but the classes, the scored data will do."""
    cfg = completed(cfg)
    if any(OmegaConf.is_dict(setting) for setting in cfg.data.fit.values()):
        data = prepare_data(cfg)
        cfg = fit_config(cfg, data)
        return cfg, replace(model_info(cfg, data), training_images=None)
    dataset, scored = open_scored(cfg)
    name = next(n for n in (cfg.data.train_split, scored, *dataset.splits) if n in dataset.splits)
    data = training_data(cfg, dataset, divide(dataset, name, None, as_published=True))
    cfg = fit_config(cfg, data)
    return cfg, replace(model_info(cfg, data), trained_on="", training_images=None)
