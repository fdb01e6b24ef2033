"""For models that others will run on their own imagery: more variety, on every crop."""

from ..base import data, dataloader, lr_multiplier, model, optimizer, train

dataloader.crops.ending = None
dataloader.crops.variety.views = [0.1, 0.2]
dataloader.crops.variety.augmentation.update(scale=0.6, colour=0.15, blur=0.5, haze=0.1, jpeg=0.3)
