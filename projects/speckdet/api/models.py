"""From what a user gives as the model to one that runs."""

from pathlib import Path
from typing import Any

from speckdet.errors import SpeckDetError
from speckdet.files import digest
from speckdet.inference.runner import Runner
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_detectron2s, is_exported


def runner_for(
    model: str | Path | Runner,
    config_file: str | Path | None,
    device: str,
    mixed_precision: bool,
    data: str | Path | None = None,
) -> Runner:
    if isinstance(model, Runner):
        return model
    if not config_file:
        return Runner.load(model, device, mixed_precision)
    from speckdet.inference.backends.pytorch import TorchNetwork  # Only this needs torch.

    module, info = model_from_config(model, config_file, data)
    weights = Path(model) if is_detectron2s(model) else find_model(model)
    identity = f"{digest(weights) if weights.is_file() else model} {info.architecture}"
    return Runner(TorchNetwork(module, device, mixed_precision), info, identity, Path(model).name)


def model_from_config(
    weights: str | Path, config_file: str | Path, data: str | Path | None = None
) -> tuple[Any, ModelInfo]:
    """`data` is what the model is fitted to, if neither the weights nor the config say."""
    from speckdet.config.loading import load_config, set_text
    from speckdet.training.configured_model import model_as_trained
    from speckdet.training.sources import set_names

    if is_exported(weights):
        raise SpeckDetError(f"{weights} has its own network. Leave out --config-file.")
    cfg = load_config(config_file)
    if data and not (cfg.data.source or set_names(cfg, "train")):
        set_text(cfg, "data.source", str(data))
    return model_as_trained(cfg, weights)
