"""NDDM with a linear curriculum from 0 to 1."""

from .table1_nddm import data, dataloader, lr_multiplier, model, optimizer, train

model.proposal_generator.anchor_matcher.alpha.update(shape="linear", start=0.0, end=1.0)
