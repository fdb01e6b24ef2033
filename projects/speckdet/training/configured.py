"""A config's own model, overrides and all, with trained weights in it."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig, OmegaConf
from torch import nn

from speckdet.config.building import build, resolved
from speckdet.errors import SpeckDetError
from speckdet.model_files.architecture import describe
from speckdet.model_files.detectron2_weights import read_weights
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_detectron2s
from speckdet.model_files.model_file import load_weights, read_model
from speckdet.training.earlier_run import take_sizes
from speckdet.training.plan import Fit, fit_model, make_plan
from speckdet.training.sources import open_scored, read_options

#: What a model's settings may refer to that only training works out.
_FITTED = ("${data.fit.", "${train.", "${dataloader.")


def configured_model(
    cfg: DictConfig, source: str | Path, builder: Callable[[DictConfig], nn.Module] | None = None
) -> tuple[nn.Module, ModelInfo]:
    """What was fitted to the data comes from the file of the weights, if that is SpeckDet's."""
    foreign = is_detectron2s(source)
    weights, info = read_weights(str(source), {}) if foreign else read_model(source)
    if info:
        _take_fitted(cfg, info, source)
    else:
        info = _fitted_anew(cfg)
    Fit(cfg, info, read_options(cfg), [])  # So that building the model reads no data.
    model = builder(cfg) if builder else build(cfg.model)
    if foreign:
        own = model.state_dict()
        weights = {n: t for n, t in read_weights(str(source), own).tensors.items() if n in own}
    load_weights(model, weights, source)
    return model, replace(info, architecture=describe(cfg.model))


def _take_fitted(cfg: DictConfig, info: ModelInfo, source: str | Path) -> None:
    take_sizes(info.architecture, cfg)
    stored = OmegaConf.create({"model": info.architecture})
    for key, reference in _references(OmegaConf.to_container(cfg.model), "model"):
        if not _is_settled(cfg, reference):
            if (value := OmegaConf.select(stored, key, default=_default(cfg, key))) is ...:
                raise SpeckDetError(
                    f"{source} has no {key}, so it is not this config's model. Pass the config "
                    "that trained it."
                )
            OmegaConf.update(
                cfg,
                key,
                OmegaConf.to_container(value) if OmegaConf.is_config(value) else value,
                merge=False,
            )
    cfg.data.fit = {k: v for k, v in resolved(cfg.data.fit).items() if not isinstance(v, dict)}
    fit_model(cfg, len(info.classes), info.scaling.channels, np.zeros((0, 2)), shape=info.shape)


def _default(cfg: DictConfig, key: str) -> Any:
    """What a model file that doesn't state this argument was built with; `...` if nothing."""
    parent, _, name = key.rpartition(".")
    block = OmegaConf.select(cfg, f"{parent}._target_", throw_on_resolution_failure=False)
    argument = signature(block).parameters.get(name) if callable(block) else None
    return ... if argument is None or argument.default is argument.empty else argument.default


def _references(node: Any, key: str) -> list[tuple[str, str]]:
    if isinstance(node, dict | list):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        return [found for name, child in children for found in _references(child, f"{key}.{name}")]
    return [(key, node)] if isinstance(node, str) and node.startswith(_FITTED) else []


def _is_settled(cfg: DictConfig, reference: str) -> bool:
    """The config has a value in place of the call that would fit one."""
    name = reference[2:-1]
    return name.startswith("data.fit.") and not isinstance(OmegaConf.select(cfg, name), DictConfig)


def _fitted_anew(cfg: DictConfig) -> ModelInfo:
    """To the training data. Where nothing is fitted but the classes, the scored data will do."""
    if any(isinstance(call, dict) for call in resolved(cfg.data.fit).values()):
        return replace(make_plan(cfg).info, training_images=None)
    dataset, split = open_scored(cfg)
    split = next(n for n in (cfg.data.train_split, split, *dataset.splits) if n in dataset.splits)
    own = cfg.data.train_split, cfg.data.val_split
    cfg.data.update(train_split=split, val_split=None)
    info = make_plan(cfg, dataset=replace(dataset, splits={split: dataset.splits[split]})).info
    cfg.data.train_split, cfg.data.val_split = own
    return replace(info, trained_on="", training_images=None)
