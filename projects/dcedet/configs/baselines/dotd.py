"""Faster R-CNN with the DotD matcher on AI-TOD-v2, 12 epochs."""

from detectron2.config import LazyCall as L

from dcedet import DotDMatcher

from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher = L(DotDMatcher)(thresholds=[0.3, 0.7], beta=12.7)
