"""Baseline + GSCEM-S."""

from .table1_gscem import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.group = None
