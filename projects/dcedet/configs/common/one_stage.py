"""What RetinaNet and FCOS share, on the baseline's ResNet-50."""

from detectron2.config import LazyCall as L
from detectron2.layers import ShapeSpec
from detectron2.modeling.backbone.fpn import LastLevelP6P7

from .model import model as _two_stage

_width = "${model.backbone.out_channels}"
_backbone = _two_stage.backbone
_backbone.bottom_up.out_features = ["res3", "res4", "res5"]
_backbone.top_block = L(LastLevelP6P7)(in_channels=2048, out_channels=_width)

model = dict(
    backbone=_backbone,
    head=dict(
        input_shape=[L(ShapeSpec)(channels=_width)] * 5,
        num_classes="${data.num_classes}",
        conv_dims=[_width] * 4,
    ),
    head_in_features=["p3", "p4", "p5", "p6", "p7"],
    num_classes="${data.num_classes}",
    test_score_thresh=0.05,
    test_topk_candidates=3000,
    test_nms_thresh=0.5,
    max_detections_per_image=3000,
    pixel_mean="${data.pixel_mean}",
    pixel_std="${data.pixel_std}",
)
