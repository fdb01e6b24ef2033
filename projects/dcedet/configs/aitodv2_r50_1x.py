"""DCEDet as published: AI-TOD-v2, 12 epochs."""

from .common.model import glffm, gscem, nddm
from .faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance = gscem
model.backbone.fuse = glffm
model.proposal_generator.anchor_matcher = nddm
