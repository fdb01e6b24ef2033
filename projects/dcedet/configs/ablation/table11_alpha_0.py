"""NDDM with α fixed at 0: the KL term alone."""

from .table1_nddm import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher.alpha = 0.0
