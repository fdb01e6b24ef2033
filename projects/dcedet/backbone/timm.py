"""Any of timm's networks as a Detectron2 backbone."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.config import LazyCall
from detectron2.modeling import Backbone


class TimmBackbone(Backbone):
    """Its outputs are named by stride, as a ResNet's: "conv1" is 2, "res2" is 4, up to "res5".

    It starts at random, and fetches nothing. `load_pretrained` gives it weights.
    """

    def __init__(
        self,
        name: str,
        out_features: Sequence[str] = ("res2", "res3", "res4", "res5"),
        in_channels: int = 3,
    ):
        super().__init__()
        stages = _stages(name)
        if missing := [feature for feature in out_features if feature not in stages]:
            raise ValueError(f"{name} has no {missing[0]}, only {', '.join(stages)}")
        self._name = name
        self._out_features = list(out_features)
        self._settings: dict[str, Any] = {
            "in_chans": in_channels,
            "out_indices": [stages[f] for f in out_features],
        }
        self.body = _create(name, **self._settings)
        if hasattr(self.body, "feature_hooks"):  # MobileNets would keep the stages past the last.
            self._settings["feature_cls"] = "getter"
            self.body = _create(name, **self._settings)
        self._out_feature_channels = dict(zip(out_features, self.body.feature_info.channels()))
        self._out_feature_strides = dict(zip(out_features, self.body.feature_info.reduction()))

    @property
    def pretrained_name(self) -> str | None:
        """Where its own weights are on huggingface.co."""
        return self.body.pretrained_cfg.get("hf_hub_id")

    def load_pretrained(self, path: Path) -> None:
        """timm renames the file's tensors, and adapts the first layer to the bands."""
        source = {"file": str(path), "custom_load": False}
        loaded = _create(
            self._name, pretrained=True, pretrained_cfg_overlay=source, **self._settings
        )
        self.body.load_state_dict(loaded.state_dict())

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        maps = self.body(images)
        if getattr(self.body, "output_fmt", "NCHW") == "NHWC":
            maps = [x.permute(0, 3, 1, 2) for x in maps]
        return dict(zip(self._out_features, maps))


def use_timm(model: Any, name: str) -> None:
    """In a model's config, put timm's network `name` in the place of the ResNet."""
    backbone = model.backbone
    old = model.backbone.bottom_up
    features = list(old.out_features)
    if "conv1" in features and "conv1" not in _stages(name):
        features.remove("conv1")
        backbone.detail_feature = None
    backbone.bottom_up = LazyCall(TimmBackbone)(
        name=name, out_features=features, in_channels="${data.channels}"
    )


def _create(name: str, **settings: Any) -> Any:
    import timm  # It takes a second to import.

    # Other names are addresses, and a model file may hold any.
    if not name.replace("_", "").replace(".", "").isalnum() or not timm.is_model(name):
        raise ValueError(f"timm has no network {name}; `timm.list_models()` names those it has")
    return timm.create_model(name, features_only=True, **settings)


def _stages(name: str) -> dict[str, int]:
    """The index of the last output at each stride."""
    info = _create(name).feature_info
    return {
        "conv1" if stride == 2 else f"res{round(math.log2(stride))}": index
        for index, stride in zip(info.out_indices, info.reduction())
    }
