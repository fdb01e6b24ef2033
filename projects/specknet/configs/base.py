"""The default: small, fast, and fitted to your data. Trains on a CPU or a GPU."""

from detectron2.config import LazyCall as L

import specknet
from speckdet.config.loading import common
from speckdet.evaluation.few_labels import expected_threshold
from speckdet.fitting.recipe import (
    fit_batch_size,
    fit_crop_size,
    fit_ending,
    fit_nms_threshold,
    fit_point_size,
    fit_strides,
    fit_symmetry,
    fit_turning,
    fit_zoom,
)
from speckdet.loading.augment import Augmentation
from speckdet.loading.ending import PlainEnding
from speckdet.loading.variety import Variety
from speckdet.training.optimization import decay_for

_lite = common("lite")
data, dataloader, train = _lite.data, _lite.dataloader, _lite.train
optimizer, lr_multiplier = _lite.optimizer, _lite.lr_multiplier

data.zoom = L(fit_zoom)(least_side=12)
data.fit = dict(
    turning=L(fit_turning)(chance=0.5),
    symmetric=L(fit_symmetry)(most_classes=8, turning="${data.fit.turning}"),
    ending=L(fit_ending)(share=0.25, under=8),
    strides=L(fit_strides)(),
    point_size=L(fit_point_size)(),
    nms_threshold=L(fit_nms_threshold)(boxes=0.5, points=0.25),
    crop_size=L(fit_crop_size)(least=96),
    batch_size=L(fit_batch_size)(least_crop=96, most=16),
)
_turning = "${data.fit.turning}"
dataloader.batch_size = "${data.fit.batch_size}"
dataloader.crops.update(size="${data.fit.crop_size}", mosaic=0.5)
dataloader.crops.augmentation.update(flip_vertical=_turning, transpose=_turning, cubic=True)
dataloader.crops.variety = L(Variety)(
    augmentation=L(Augmentation)(
        scale=0.55,
        rotation=_turning,
        brightness=0.35,
        contrast=0.35,
        colour=0.1,
        gamma=0.45,
        blur=0.45,
        noise=0.25,
        cubic=True,
    ),
    paste=1.5,
    overlay=0.4,
    views=[5, 150],
)
dataloader.crops.ending = L(PlainEnding)(share="${data.fit.ending}", views=30, least_objects=300)
train.update(base_iter=6000, backbone_weights="specknet/start")
train.expected_threshold = L(expected_threshold)(counts=[15, 150, 1500], scores=[0.38, 0.42, 0.48])
train.label_checks = [0, 25, 50, 75, 100, 200]
optimizer.lr = 0.012
optimizer.weight_decay = L(decay_for)(
    steps="${train.max_iter}", total=300, start="${train.init_checkpoint}"
)

model = L(specknet.SpeckNet)(
    backbone=L(specknet.PlainPyramid)(
        in_channels="${data.channels}",
        stem_width=16,
        widths=[32, 48, 64, 64],
        blocks=[1, 1, 1, 1],
        strides="${data.fit.strides}",
        down_kernel=4,
        symmetric="${data.fit.symmetric}",
    ),
    in_channels="${data.channels}",
    num_classes="${data.num_classes}",
    shape="${data.shape}",
    point_size="${data.fit.point_size}",
    loss=L(specknet.SpeckLoss)(cells=6, score_gain=2.0, box_gain=2.0),
    score_threshold=0.05,
    nms_threshold="${data.fit.nms_threshold}",
    max_candidates=60_000,
    max_detections=20_000,
)
