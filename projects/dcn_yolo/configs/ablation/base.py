"""The paper's baseline: YOLOv5s on AI-TOD v1, 300 epochs."""

from detectron2.config import LazyCall as L

from speckdet.config.loading import common
from speckdet.training.optimization import WarmupCosine, sgd

from ..common.model import anchors as _anchors
from ..common.model import model

_base = common("base")
data, dataloader, train = _base.data, _base.dataloader, _base.train

# Only the test split is left to validate on, and that must not choose the weights.
data.update(source="aitod", train_split="trainval", val_split=None)
data.fit.anchors = _anchors
dataloader.batch_size = 50
dataloader.crops.mosaic = 1.0
dataloader.crops.augmentation.update(scale=0.5, brightness=0.4, colour=0.1)
train.update(epochs=300, average_share=0.1, clip_grad_norm=10.0)

optimizer = L(sgd)(lr=0.01, momentum=0.937, nesterov=True, weight_decay=5e-4)
lr_multiplier = L(WarmupCosine)(warmup=0.01, end=0.1)
