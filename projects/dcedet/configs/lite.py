"""A narrow DCEDet on ResNet-18 that fits its anchors to your data. For a CPU or a GPU."""

from detectron2.config import LazyCall as L

from speckdet.config.loading import common
from speckdet.data.anchors import fit_anchor_sizes

from .common.model import glffm, gscem, model, nddm

_lite = common("lite")
data, dataloader, train = _lite.data, _lite.dataloader, _lite.train
optimizer, lr_multiplier = _lite.optimizer, _lite.lr_multiplier

data.fit.anchors = L(fit_anchor_sizes)(levels=3)
dataloader.batch_size = 8
dataloader.crops.size = 96
train.update(base_iter=3000, backbone_weights="timm/resnet18.a1_in1k")

glffm.update(hidden=16, reduction=4)
model.backbone.update(out_channels=32, norm="BN", top_block=None, enhance=gscem, fuse=glffm)
model.backbone.bottom_up.update(
    depth=18, out_features=["res2", "res3", "res4"], freeze_at=0, freeze_statistics=False
)

_rpn = model.proposal_generator
_rpn.update(
    in_features=["p2", "p3", "p4"],
    anchor_matcher=nddm,
    batch_size_per_image=128,
    pre_nms_topk=[100, 20_000],
    post_nms_topk=[100, 10_000],
    test_objectness=0.05,
)
_rpn.head.num_anchors = 1
_rpn.anchor_generator.update(
    sizes="${data.fit.anchors}", aspect_ratios=[1.0], strides=[4, 8, 16], offset=0.5
)

_heads = model.roi_heads
_heads.update(batch_size_per_image=48, positive_fraction=0.5, box_in_features=["p2"])
_heads.box_pooler.update(output_size=5, scales=[1 / 4], sampling_ratio=1)
_heads.box_head.fc_dims = [256, 256]
_heads.box_predictor.update(test_score_thresh=0.01, test_topk_per_image=10_000)
