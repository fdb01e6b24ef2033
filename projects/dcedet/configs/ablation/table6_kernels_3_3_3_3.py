"""GSCEM-G with kernels 3-3-3-3."""

from .table8_gscem_g import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.group.kernels = [3, 3, 3, 3]
