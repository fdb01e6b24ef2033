"""The paper's recipe on AI-TOD v1."""

from .aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

data.source = "aitod"
