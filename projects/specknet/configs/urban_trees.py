"""The shipped model `urban-trees`, on a set from tools/prepare_shipped_data.py."""

from .common.wider import data, dataloader, lr_multiplier, model, optimizer, train

data.update(band_names=["red", "green", "blue", "nir"], optional_bands=["nir"], unlabelled="empty")
data.fit.update(point_size=20, nms_threshold=0.45)  # The best on the validation split.
dataloader.crops.object_share = 0.5
dataloader.crops.variety.update(overlay=0.0, views=[1, 50])
dataloader.crops.variety.augmentation.update(scale=0.35, noise=0.15, haze=0.1, jpeg=0.3)
train.max_iter = 15_000
