"""The shipped model `airplanes`: the preset, on the Aerial Airport set from half to full size."""

from .lite import data, dataloader, lr_multiplier, model, optimizer, train

data.source = "airport"
data.fit.anchors = [[8.0, 14.0], [24.0, 42.0]]
dataloader.crops.size = 112
dataloader.crops.augmentation.update(zoom=0.75, scale=0.6)
train.max_iter = 2600
