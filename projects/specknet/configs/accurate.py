"""Twice the default's width and depth: more accurate, for about six times the arithmetic."""

from .base import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.update(stem_width=32, widths=[64, 96, 128, 128], blocks=[2, 2, 2, 1])
train.backbone_weights = None
