"""The shipped model `wind-turbines`, on a set from tools/prepare_shipped_data.py."""

from .common.robust import data, dataloader, lr_multiplier, model, optimizer, train

data.resolution = 1.0
data.fit.update(crop_size=160, batch_size=6)
dataloader.crops.update(object_share=0.65, mosaic=0.15)
dataloader.crops.variety.paste = 0.3
train.max_iter = 6000
