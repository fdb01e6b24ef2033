"""The shipped model `wind-turbines`, on a set from tools/prepare_shipped_data.py."""

from .common.robust import data, dataloader, lr_multiplier, model, optimizer, train

data.update(resolution=1.0, zoom=0.5)
data.fit.update(strides=[4], crop_size=96, batch_size=16)
dataloader.crops.update(object_share=0.5, mosaic=0.15)
dataloader.crops.variety.paste = 0.3
# A turbine is long and thin, so the box of a turned one is a poor estimate.
dataloader.crops.variety.augmentation.rotation = 0.15
train.max_iter = 6000
