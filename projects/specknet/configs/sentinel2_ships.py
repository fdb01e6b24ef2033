"""The shipped model `sentinel2-ships`: the default, with more coast and haze, on all ports."""

from .base import data, dataloader, lr_multiplier, model, optimizer, train

data.update(source="sentinel2-ships", train_split="trainval", val_split=None)
dataloader.crops.update(object_share=0.4, ending=None)
dataloader.crops.variety.update(paste=0.0, overlay=0.0)
dataloader.crops.variety.augmentation.update(haze=0.4, noise=0.05, scale=0.4)
# The mean of the thresholds that cross-validation over the ports chose.
train.update(max_iter=2000, threshold=0.39)
