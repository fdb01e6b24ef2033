"""RetinaNet on AI-TOD-v2, 12 epochs."""

from detectron2.config import LazyCall as L
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.meta_arch.retinanet import RetinaNet, RetinaNetHead

from ..common.one_stage import model
from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, optimizer, train

model.head.update(_target_=RetinaNetHead, num_anchors=9)
model.update(
    _target_=RetinaNet,
    anchor_generator=L(DefaultAnchorGenerator)(
        sizes=[[side * 2 ** (k / 3) for k in range(3)] for side in (32, 64, 128, 256, 512)],
        aspect_ratios=[0.5, 1.0, 2.0],
        strides=[8, 16, 32, 64, 128],
        offset=0.0,
    ),
    anchor_matcher=L(Matcher)(
        thresholds=[0.4, 0.5], labels=[0, -1, 1], allow_low_quality_matches=True
    ),
    box2box_transform=L(Box2BoxTransform)(weights=[1.0, 1.0, 1.0, 1.0]),
    input_format="RGB",
)
