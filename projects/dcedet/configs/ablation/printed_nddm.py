"""DCEDet with NDDM's Wasserstein term squared, as the paper prints it."""

from ..aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher.root = False
