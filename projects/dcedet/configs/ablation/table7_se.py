"""SE in place of GSCEM-S."""

from dcedet import SE

from .table1_gscem import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.attention._target_ = SE
