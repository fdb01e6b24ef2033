"""A narrow DCN-YOLO with a stride-4 level: the fast preset. Trains from scratch on any data."""

from speckdet.config.loading import common

from .common.model import anchors, context, dcr, model

_lite = common("lite")
data, dataloader, train = _lite.data, _lite.dataloader, _lite.train
optimizer, lr_multiplier = _lite.optimizer, _lite.lr_multiplier

data.fit.anchors = anchors
data.fit.anchors.per_level = 1
dataloader.batch_size = 16
dataloader.crops.update(size=128, mosaic=0.5)
train.base_iter = 2400
optimizer.lr = 0.015

model.backbone.update(block=dcr, context=context)
model.backbone.bottom_up.update(width=0.1875, strides=[4, 8, 16])
model.loss.update(box_gain=0.15, class_gain=2.0, max_ratio=3.0)
model.update(score_threshold=0.01, nms_threshold=0.5)
