"""The weights that the default starts from, on the set from tools/prepare_start_data.py."""

from .base import data, dataloader, lr_multiplier, model, optimizer, train

data.update(val_split=None, find_leaks=False)
data.fit.update(strides=[4], crop_size=96, batch_size=16, turning=0.5, symmetric=True)
dataloader.crops.update(object_share=0.3, mosaic=0.0)
dataloader.crops.augmentation.update(scale=0.3, brightness=0.35, contrast=0.35, colour=0.1)
dataloader.crops.update(variety=None, ending=None)
train.update(max_iter=20_000, backbone_weights=None)
