"""Baseline + NDDM. Also the last row of Table 11."""

from ..common.model import nddm
from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher = nddm
