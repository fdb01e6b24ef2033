"""SpeckNet at three to four times the width, for AI-TOD-v2 on a GPU. Not measured there."""

from .base import data, dataloader, lr_multiplier, model, optimizer, train

data.update(source="aitodv2", train_split="trainval", val_split=None)
data.fit.crop_size.least = 256
data.fit.batch_size.update(least_crop=256, most=64)
data.fit.symmetric = False  # A long run on many objects can use all its filters freely.
train.update(epochs=72, backbone_weights=None)
optimizer.update(lr=0.004, weight_decay=0.05)
model.backbone.update(stem_width=48, widths=[96, 192, 288, 288], blocks=[2, 3, 3, 1])
