"""The network of three shipped models: a wider one with free filters, trained from scratch."""

from ..base import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.widths = [32, 64, 96, 96]
del model.backbone.down_kernel, model.backbone.symmetric, data.fit.symmetric
dataloader.crops.ending = None
optimizer.weight_decay = 0.05
train.backbone_weights = None
