"""What the presets share: many small steps on crops around objects, with Muon."""

from detectron2.config import LazyCall as L

from speckdet.config.loading import common
from speckdet.training.muon import Muon
from speckdet.training.optimization import WarmupCosine

_base = common("base")
data, dataloader, train = _base.data, _base.dataloader, _base.train

dataloader.crops.update(size=128, object_share=0.8)
dataloader.crops.augmentation.update(
    scale=0.2, flip_vertical=0.5, transpose=0.25, brightness=0.2, contrast=0.2, colour=0.05
)
train.update(clip_grad_norm=10.0, average_share=0.05)

optimizer = L(Muon)(lr=6e-3, weight_decay=0.05, momentum=0.9)
lr_multiplier = L(WarmupCosine)(warmup=0.03, end=0.02)
