"""GSCEM-G with kernels 1-3-5-7."""

from .table8_gscem_g import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance.group.kernels = [1, 3, 5, 7]
