"""NDDM with α fixed at 1: the Wasserstein term alone."""

from .table1_nddm import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher.alpha = 1.0
