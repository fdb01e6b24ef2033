"""The size and cost of a config's model, part by part."""

import time
from statistics import median
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from speckdet.config.building import build
from speckdet.fitting.objects import TrainingObjects
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.training.fit_config import fit_model


def untrained_model(cfg: DictConfig, num_classes: int) -> nn.Module:
    """The config's model for RGB images with objects of 4 to 32 px, without any data."""
    fit_model(cfg, num_classes, 3, TrainingObjects(np.geomspace([4, 4], [32, 32], 100)))
    return build(cfg.model)


def profile(cfg: DictConfig, num_classes: int, size: int, repeats: int = 5) -> dict[str, Any]:
    """On one image of `size` px. MACs count convolutions and matrix products."""
    torch.manual_seed(0)
    model = untrained_model(cfg, num_classes)
    parts = _parts(model)
    parameters = {name: _parameters(module) for name, module in parts.items()}
    total = _parameters(model)

    network = TorchNetwork(model, cfg.train.device, cfg.train.mixed_precision)
    image = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
    macs = dict.fromkeys(parts, 0)
    with FlopCounterMode(display=False) as counter:
        hooks = [
            hook
            for name, module in parts.items()
            for hook in _count_into(macs, name, module, counter)
        ]
        network([image], 0)
    for hook in hooks:
        hook.remove()

    seconds = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        network([image], 0)  # Its results come back to the CPU, so a GPU has finished.
        seconds.append(time.perf_counter() - started)
    return {
        "size": size,
        "parameters": total,
        "macs": counter.get_total_flops() // 2,
        "latency_ms": 1000 * median(seconds[1:]),
        "device": str(next(model.parameters()).device),
        "threads": torch.get_num_threads(),
        "parts": {name: {"parameters": parameters[name], "macs": macs[name]} for name in parts},
    }


def _parts(model: nn.Module) -> dict[str, nn.Module]:
    """The model's children, with those of its backbone in the backbone's place."""
    parts: dict[str, nn.Module] = {}
    for name, child in model.named_children():
        inner = dict(child.named_children()) if name == "backbone" else {}
        parts |= {f"{name}.{key}": module for key, module in inner.items()} or {name: child}
    return {name: module for name, module in parts.items() if _parameters(module)}


def _parameters(module: nn.Module) -> int:
    """Frozen norms keep their scale and shift as buffers, but they are parameters all the same."""
    return sum(
        t.numel() for name, t in module.state_dict().items() if name.endswith(("weight", "bias"))
    )


def _count_into(macs: dict[str, int], name: str, part: nn.Module, counter: FlopCounterMode) -> list:
    def before(*_: Any) -> None:
        macs[name] -= counter.get_total_flops() // 2

    def after(*_: Any) -> None:
        macs[name] += counter.get_total_flops() // 2

    called = list(part.children()) if isinstance(part, nn.ModuleList | nn.ModuleDict) else [part]
    return [
        h
        for m in called
        for h in (m.register_forward_pre_hook(before), m.register_forward_hook(after))
    ]
