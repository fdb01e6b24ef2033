"""A config's model, for a trainer of your own."""

from collections.abc import Callable
from typing import Any

from omegaconf import DictConfig
from torch import nn

from speckdet.config.building import resolved
from speckdet.config.loading import load_config, set_text
from speckdet.training.fit_config import fit_config
from speckdet.training.prepare_data import prepare_data
from speckdet.training.starting_weights import load_backbone


def fitted_model(config: str, source: str, *overrides: str) -> DictConfig:
    """A config's `model`, fitted to a set and referring to nothing. Instantiating it also loads
    `train.backbone_weights`.

    Pass `train.max_iter` and `dataloader.batch_size` as overrides: some models depend on them.
    """
    cfg = load_config(config, ["data.val_split=None", "data.zoom=1", *overrides])
    set_text(cfg, "data.source", source)
    model = resolved(fit_config(cfg, prepare_data(cfg)).model)
    if weights := cfg.train.backbone_weights:
        model.update(_target_=pretrained, model_class=model["_target_"], backbone_weights=weights)
    return DictConfig(model, flags={"allow_objects": True})


def pretrained(
    model_class: Callable[..., nn.Module], backbone_weights: str, **arguments: Any
) -> nn.Module:
    model = model_class(**arguments)
    load_backbone(model, backbone_weights)
    return model
