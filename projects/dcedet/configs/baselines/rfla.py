"""Faster R-CNN with the RFLA matcher on AI-TOD-v2, 12 epochs."""

from detectron2.config import LazyCall as L

from dcedet import RFLAMatcher

from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher = L(RFLAMatcher)(best=3, shrink=0.9, threshold=0.8)
# Half of ResNet-50's receptive field at each level.
model.proposal_generator.anchor_generator.sizes = [[17.5], [45.5], [133.5], [213.5], [277.5]]
