"""GSCEM-G with kernels 7-7-7-7."""

from .table8_gscem_g import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.group.kernels = [7, 7, 7, 7]
