"""The paper's baseline: Faster R-CNN on AI-TOD-v2, 12 epochs."""

from detectron2.config import LazyCall as L

from speckdet.config.loading import common
from speckdet.training.optimization import WarmupSteps, sgd

from .common.model import model

_base = common("base")
data, dataloader, train = _base.data, _base.dataloader, _base.train

# Only the test split is left to validate on, and that must not choose the weights.
data.update(source="aitodv2", train_split="trainval", val_split=None)
train.update(epochs=12, backbone_weights="timm/resnet50.tv_in1k")

optimizer = L(sgd)(lr=0.01, momentum=0.9, weight_decay=1e-4, decay_norms_and_biases=True)
lr_multiplier = L(WarmupSteps)(
    drops=[8 / 12, 11 / 12], warmup_iter=500, max_iter="${train.max_iter}"
)
