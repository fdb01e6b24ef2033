"""Baseline + GSCEM-G. Also Table 6's 3-5-7-9, and the first row of Table 7."""

from .table1_gscem import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.attention = None
