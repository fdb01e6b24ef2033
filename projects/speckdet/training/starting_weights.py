"""Starting a backbone from a detector's own weights, or from ImageNet's."""

import logging
import pickle
import re
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from detectron2.modeling import ResNet
from safetensors import SafetensorError
from torch import nn

from speckdet.config.packaged import packaged_weights
from speckdet.errors import SpeckDetError
from speckdet.model_files.model_file import load_weights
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
    current = backbone.state_dict()
    weights = _read(path)
    if (first := next(iter(current))) in weights:
        weights[first] = for_bands(weights[first], current[first].shape[1])
    if all(
        name in current and tensor.shape == current[name].shape for name, tensor in weights.items()
    ):
        backbone.load_state_dict(current | weights)  # Any further stages start afresh.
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
    current = resnet.state_dict()
    parts = {name.partition(".")[0] for name in current}
    renamed = {_detectron2_name(name): tensor for name, tensor in _read(_fetch(source)).items()}
    # The classifier, and stages that the model stops short of, are not needed.
    unneeded = {"fc", "res3", "res4", "res5"} - parts
    weights = {
        name: tensor
        for name, tensor in renamed.items()
        if name.partition(".")[0] not in unneeded and not name.endswith("num_batches_tracked")
    }
    weights |= {name: current[name] for name in current if name.endswith("num_batches_tracked")}
    if _STEM in weights:
        weights[_STEM] = for_bands(weights[_STEM], current[_STEM].shape[1])
    load_weights(resnet, weights, source)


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


def for_bands(filters: torch.Tensor, bands: int) -> torch.Tensor:
    """First-layer filters for another number of bands, which answer a grey image as before.

    Further bands get the mean filter. With fewer bands, those that are kept share the rest.
    """
    known = filters.shape[1]
    if bands < known:
        return filters[:, :bands] + filters[:, bands:].sum(dim=1, keepdim=True) / bands
    extra = filters.mean(dim=1, keepdim=True).expand(-1, bands - known, -1, -1)
    return torch.cat([filters, extra], dim=1) * (known / bands)
