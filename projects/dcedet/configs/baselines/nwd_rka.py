"""Faster R-CNN with the NWD-RKA matcher on AI-TOD-v2, 12 epochs."""

from detectron2.config import LazyCall as L

from dcedet import NWDRKAMatcher

from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher = L(NWDRKAMatcher)(best=2, threshold=0.3, beta=12.7)
