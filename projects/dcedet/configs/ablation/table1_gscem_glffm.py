"""Baseline + GSCEM + GLFFM."""

from ..common.model import glffm, gscem
from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance = gscem
model.backbone.fuse = glffm
