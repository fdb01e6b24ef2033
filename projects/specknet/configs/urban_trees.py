"""The shipped model `urban-trees`, on a set from tools/prepare_shipped_data.py."""

from .common.robust import data, dataloader, lr_multiplier, model, optimizer, train

data.update(band_names=["red", "green", "blue", "nir"], optional_bands=["nir"], unlabelled="empty")
data.fit.update(point_size=20, nms_threshold=0.45)  # The best on the validation split.
data.fit.symmetric = False  # So many trees can use all the filters freely.
dataloader.crops.object_share = 0.5
dataloader.crops.variety.update(overlay=0.0, views=[1, 50])
# For haze, dull light and dark foliage, of which its sunny towns show little.
dataloader.crops.variety.augmentation.update(
    scale=0.35, brightness=0.45, contrast=0.45, colour=0.2, blur=0.3, noise=0.15, haze=0.25
)
train.max_iter = 24_000
