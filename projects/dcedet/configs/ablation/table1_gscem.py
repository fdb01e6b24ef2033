"""Baseline + GSCEM. Also the last row of Tables 7 and 8."""

from ..common.model import gscem
from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance = gscem
