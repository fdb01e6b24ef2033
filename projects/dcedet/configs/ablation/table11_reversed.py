"""NDDM with α falling from 0.85 to 0.3."""

from .table1_nddm import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher.alpha.update(start=0.85, end=0.3)
