"""The shipped model `cars`, on a set from tools/prepare_shipped_data.py."""

from .common.robust import data, dataloader, lr_multiplier, model, optimizer, train

# The set states no resolution. This one is what the cars in it measure.
data.update(resolution=0.15, val_split=None)
data.fit.update(strides=[4], crop_size=96, batch_size=16)
dataloader.crops.object_share = 0.6
# The starting weights have seen all three streets, so none could be held out to score it.
train.update(max_iter=3000, threshold=0.6, backbone_weights=None)
