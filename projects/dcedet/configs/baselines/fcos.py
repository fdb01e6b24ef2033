"""FCOS on AI-TOD-v2, 12 epochs."""

from detectron2.modeling.meta_arch.fcos import FCOS, FCOSHead

from ..common.one_stage import model
from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, optimizer, train

model.backbone.top_block.update(in_channels="${model.backbone.out_channels}", in_feature="p5")
model.head.update(_target_=FCOSHead, norm="GN")
model._target_ = FCOS
