"""The paper's recipe on AI-TOD-v2."""

from .aitod import data, dataloader, lr_multiplier, model, optimizer, train

data.source = "aitodv2"
