"""DCEDet as published: AI-TOD-v2, 36 epochs."""

from .aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

train.epochs = 36
