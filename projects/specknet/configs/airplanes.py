"""The shipped model `airplanes`: the default, on the Aerial Airport set from half to full size."""

from .base import data, dataloader, lr_multiplier, model, optimizer, train

# The set states no resolution. This one is what the airliners in it measure.
data.update(source="airport", resolution=1.2, train_split="trainval", val_split=None)
data.fit.update(strides=[4], crop_size=128, batch_size=8)
for _augmentation in (dataloader.crops.augmentation, dataloader.crops.variety.augmentation):
    _augmentation.update(zoom=0.8, scale=0.6)
dataloader.crops.update(object_share=0.7, ending=None)
dataloader.crops.variety.views = [5, 100]
# The threshold is the one that training's rule chooses on the validation split.
train.update(max_iter=14_000, threshold=0.57)
