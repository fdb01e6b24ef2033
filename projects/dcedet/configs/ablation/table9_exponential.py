"""NDDM with an exponential curriculum from 0.01 to 1."""

from .table1_nddm import data, dataloader, lr_multiplier, model, optimizer, train

# The paper starts at 0, where its equation 37 takes log 0.
model.proposal_generator.anchor_matcher.alpha.update(shape="exponential", start=0.01, end=1.0)
