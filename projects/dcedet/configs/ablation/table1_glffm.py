"""Baseline + GLFFM."""

from ..common.model import glffm
from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.fuse = glffm
