"""A narrow DCN-YOLO with a stride-4 level: the fast preset. Trains from scratch on any data."""

from speckdet.config.loading import common

from .common.model import anchors, context, dcr, model

_lite = common("lite")
data, dataloader, train = _lite.data, _lite.dataloader, _lite.train
optimizer, lr_multiplier = _lite.optimizer, _lite.lr_multiplier

data.fit.anchors = anchors
dataloader.batch_size = 8
dataloader.crops.update(size=128, mosaic=0.5)
train.base_iter = 5000
optimizer.lr = 5e-3

model.backbone.update(block=dcr, context=context)
model.backbone.bottom_up.update(width=0.25, strides=[4, 8, 16])
model.update(score_threshold=0.01, nms_threshold=0.5)
