"""GSCEM-G with kernels 5-5-5-5."""

from .table8_gscem_g import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.group.kernels = [5, 5, 5, 5]
