"""Cascade R-CNN on AI-TOD-v2, 12 epochs."""

from detectron2.config import LazyCall as L
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.roi_heads import CascadeROIHeads
from omegaconf import OmegaConf

from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

_heads = model.roi_heads
_head, _predictor = (
    OmegaConf.to_container(_heads.pop(key)) for key in ("box_head", "box_predictor")
)
del _heads.proposal_matcher
_predictor["input_shape"]["channels"] = "${model.roi_heads.box_heads[0].fc_dims[1]}"
_heads.update(
    _target_=CascadeROIHeads,
    box_heads=[_head] * 3,
    box_predictors=[_predictor | {"cls_agnostic_bbox_reg": True}] * 3,
    proposal_matchers=[
        L(Matcher)(thresholds=[iou], labels=[0, 1], allow_low_quality_matches=False)
        for iou in (0.5, 0.6, 0.7)
    ],
)
for _stage, _xy in zip(_heads.box_predictors, (10.0, 20.0, 30.0)):
    _stage.box2box_transform.weights = [_xy, _xy, _xy / 2, _xy / 2]
