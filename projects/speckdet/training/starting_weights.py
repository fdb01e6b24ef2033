"""Starting from a detector's own weights, from ImageNet's, or from an earlier model."""

import logging
import pickle
import re
from collections import Counter
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from detectron2.modeling import ResNet
from safetensors import SafetensorError
from torch import nn

from speckdet.config.packaged import packaged_weights
from speckdet.errors import SpeckDetError
from speckdet.model_files.detectron2_weights import read_weights
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import is_detectron2s
from speckdet.model_files.model_file import load_weights, read_model
from speckdet.model_files.tensor_file import Tensors

logger = logging.getLogger(__name__)
_STEM = "stem.conv1.weight"
#: The revision on huggingface.co of each of the configs' weights, so that a run can be repeated.
REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
}


def load_backbone(model: nn.Module, source: str) -> None:
    """`source` is `train.backbone_weights`."""
    if not (path := packaged_weights().get(source)):
        return load_imagenet(model, source)
    backbone = model.get_submodule("backbone")
    own = backbone.state_dict()
    weights = _read(path)
    if (first := next(iter(own))) in weights:
        weights[first] = _for_bands(weights[first], own[first].shape[1])
    if all(name in own and tensor.shape == own[name].shape for name, tensor in weights.items()):
        backbone.load_state_dict(own | weights)  # Any further stages start afresh.
        logger.info("Starting from the weights %s", source)
    else:
        logger.info("This backbone is not that of %s, so it starts from scratch.", source)


def load_imagenet(model: nn.Module, source: str) -> None:
    """Load torchvision-style weights into the model's ResNet, from a file or huggingface.co.

    A backbone with a `load_pretrained` reads the file itself, and has weights of its own for
    where the config still names a ResNet's.
    """
    backbone: Any = next((m for m in model.modules() if hasattr(m, "load_pretrained")), None)
    if backbone:
        source = (backbone.pretrained_name or source) if source in REVISIONS else source
        try:
            return backbone.load_pretrained(_fetch(source))
        except (RuntimeError, KeyError, pickle.UnpicklingError, SafetensorError) as error:
            raise SpeckDetError(
                f"{source} is damaged, or does not fit the backbone. Check train.backbone_weights."
            ) from error
    resnet = next((module for module in model.modules() if isinstance(module, ResNet)), None)
    if resnet is None:
        raise SpeckDetError(
            f"train.backbone_weights is {source}, but this model has no ResNet. Set it to "
            f"{', '.join(packaged_weights())} or None. To fine-tune a model, set "
            "train.init_checkpoint."
        )
    own = resnet.state_dict()
    parts = {name.partition(".")[0] for name in own}
    renamed = {_detectron2_name(name): tensor for name, tensor in _read(_fetch(source)).items()}
    # The classifier, and stages that the model stops short of, are not needed.
    unneeded = {"fc", "res3", "res4", "res5"} - parts
    weights = {
        name: tensor
        for name, tensor in renamed.items()
        if name.partition(".")[0] not in unneeded and not name.endswith("num_batches_tracked")
    }
    weights |= {name: own[name] for name in own if name.endswith("num_batches_tracked")}
    if _STEM in weights:
        weights[_STEM] = _for_bands(weights[_STEM], own[_STEM].shape[1])
    load_weights(resnet, weights, source)


def fine_tune(model: nn.Module, info: ModelInfo, source: str) -> None:
    """Start from a model file. Only what depends on changed classes or bands starts afresh."""
    if is_detectron2s(source):
        return _start_from_detectron2s(model, source)
    weights, old = read_model(source)
    own = model.state_dict()
    strides = [(m.architecture.get("backbone") or {}).get("strides") for m in (old, info)]
    if all(strides) and strides[0] != strides[1]:
        logger.info(
            "Its outputs had strides %s, and now have %s. New layers start afresh.", *strides
        )
        weights = {name: weights.get(name, tensor) for name, tensor in own.items()}
    changed = [n for n in own if n in weights and weights[n].shape != own[n].shape]
    for name in changed:
        before, after = weights[name].shape, own[name].shape
        if before[:1] + before[2:] == after[:1] + after[2:] and before[1] == old.scaling.channels:
            weights[name] = _for_bands(weights[name], after[1])
            logger.info("Adapted %s from %d to %d bands.", name, before[1], after[1])
        elif before[1:] == after[1:] and (len(old.classes), old.shape) != (
            len(info.classes),
            info.shape,
        ):
            weights[name] = own[name]
            logger.info("%s starts afresh, since the classes or the shape differ.", name)
    load_weights(model, weights, source)
    logger.info("Kept %d of %d tensors from %s.", len(own) - len(changed), len(own), source)


def _start_from_detectron2s(model: nn.Module, source: str) -> None:
    """As Detectron2 does, with whatever fits."""
    own = model.state_dict()
    weights = read_weights(source, own).tensors
    fitting = {n: t for n, t in weights.items() if n in own and t.shape == own[n].shape}
    if not fitting:
        raise SpeckDetError(
            f"None of the {len(weights)} tensors in {source} fits the model. Use weights of the "
            "same architecture."
        )
    model.load_state_dict(own | fitting)
    logger.info("Loaded %d of the model's %d tensors from %s.", len(fitting), len(own), source)
    for what, names in (
        ("Of another shape, so not loaded", (weights.keys() & own.keys()) - fitting.keys()),
        ("Not in the file", own.keys() - weights.keys()),
        ("Not in the model", weights.keys() - own.keys()),
    ):
        if parts := Counter(".".join(name.split(".")[:-1][:3]) or name for name in sorted(names)):
            logger.info("%s: %s.", what, ", ".join(f"{p} ({n})" for p, n in parts.items()))


def _fetch(source: str) -> Path:
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix in (".safetensors", ".pth", ".pt", ".pkl", ".bin"):
            raise SpeckDetError(f"No ImageNet weights at {path}. Check train.backbone_weights.")
        from huggingface_hub import hf_hub_download

        try:
            path = Path(
                hf_hub_download(source, "model.safetensors", revision=REVISIONS.get(source))
            )
        except Exception as error:  # Its errors come from several HTTP libraries.
            raise SpeckDetError(
                f"The ImageNet weights {source} could not be fetched from huggingface.co "
                f"({type(error).__name__}). Set train.backbone_weights to a downloaded file, or to "
                "None to train from scratch."
            ) from error
    return path


def _read(path: Path) -> Tensors:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # Likewise from zip, pickle and safetensors.
        raise SpeckDetError(
            f"{path} is damaged, or holds more than tensors and could run code. Use a ResNet's "
            "state dict from torchvision or timm, as .safetensors or .pth."
        ) from error


def _detectron2_name(name: str) -> str:
    name = re.sub(r"^layer(\d)", lambda found: f"res{int(found[1]) + 1}", name)
    name = re.sub(r"^(conv1|bn1)", r"stem.\1", name)
    name = re.sub(r"bn(\d)", r"conv\1.norm", name)
    return name.replace("downsample.0", "shortcut").replace("downsample.1", "shortcut.norm")


def _for_bands(filters: torch.Tensor, bands: int) -> torch.Tensor:
    """First-layer filters for another number of bands, which answer a grey image as before.

    Further bands get the mean filter. With fewer bands, those that are kept share the rest.
    """
    known = filters.shape[1]
    if bands < known:
        return filters[:, :bands] + filters[:, bands:].sum(dim=1, keepdim=True) / bands
    extra = filters.mean(dim=1, keepdim=True).expand(-1, bands - known, -1, -1)
    return torch.cat([filters, extra], dim=1) * (known / bands)
