"""Making one kind of config out of Detectron2's own and ours."""

from collections.abc import Iterator

from detectron2.config import LazyCall
from detectron2.modeling.meta_arch.fcos import FCOS, FCOSHead
from detectron2.modeling.meta_arch.retinanet import RetinaNet, RetinaNetHead
from detectron2.modeling.roi_heads import FastRCNNOutputLayers
from omegaconf import DictConfig, ListConfig, OmegaConf

from speckdet.modeling.stock import GroupNorms

#: Detectron2's key, its reference to ours, and ours.
_LINKS = (
    ("dataloader.train.total_batch_size", "${..batch_size}", "dataloader.batch_size"),
    ("dataloader.train.num_workers", "${..workers}", "dataloader.workers"),
    ("train.amp.enabled", "${..mixed_precision}", "train.mixed_precision"),
)
LINKED_KEYS = {key for key, _, _ in _LINKS}
#: Detectron2 stops at 100 detections in an image. The AI-TOD protocol counts so many.
_MOST_DETECTIONS = 1500
_CAPS = (
    (RetinaNet, "max_detections_per_image"),
    (FCOS, "max_detections_per_image"),
    (FastRCNNOutputLayers, "test_topk_per_image"),
)
CLASS_COUNTS = ("model.num_classes", "model.roi_heads.num_classes")
_ABSENT = object()


def fill_in(cfg: DictConfig, defaults: DictConfig) -> None:
    """Each setting that the config lacks gets its default."""
    for part, settings in defaults.items():
        if part not in cfg:
            cfg[part] = settings
        for key in (key for key in settings if key not in cfg[part].keys()):  # noqa: SIM118
            cfg[part][key] = settings._get_node(key)
    link(cfg)


def link(cfg: DictConfig) -> None:
    """Where a value is set under Detectron2's key, it moves to ours, and that key refers to it."""
    for key, reference, ours in _LINKS:
        if (value := OmegaConf.select(cfg, key, default=_ABSENT)) is not _ABSENT:
            parent, _, leaf = key.rpartition(".")
            if OmegaConf.select(cfg, parent)._get_node(leaf)._value() != reference:
                OmegaConf.update(cfg, ours, value)
                OmegaConf.update(cfg, key, reference)


def suit_to_boxes(cfg: DictConfig) -> None:
    """A model from Detectron2's zoo gets the data's classes, and loses all but its box heads."""
    for key in CLASS_COUNTS:
        if OmegaConf.select(cfg, key) == 80:  # COCO's, which the zoo's configs come with.
            OmegaConf.update(cfg, key, "${data.num_classes}")
    heads = cfg.model.get("roi_heads") or {}
    for key in [key for key in heads if key.startswith(("mask_", "keypoint_"))]:
        del heads[key]
    for node in _nodes(cfg.model):
        if node.get("_target_") in (RetinaNetHead, FCOSHead) and node.get("norm") == "GN":
            node.norm = LazyCall(GroupNorms)()
        for block, key in _CAPS:
            if node.get("_target_") is block and key not in node:
                node[key] = _MOST_DETECTIONS
    for key in ("use_instance_mask", "use_keypoint", "recompute_boxes"):
        if OmegaConf.select(cfg, f"dataloader.train.mapper.{key}"):
            cfg.dataloader.train.mapper[key] = False


def _nodes(node: object) -> Iterator[DictConfig]:
    if isinstance(node, DictConfig | ListConfig):
        if isinstance(node, DictConfig):
            yield node
        for key in node if isinstance(node, DictConfig) else range(len(node)):
            yield from _nodes(node._get_node(key))  # type: ignore[arg-type]
