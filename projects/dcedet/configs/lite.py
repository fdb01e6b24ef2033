"""A narrow DCEDet on ResNet-18 that fits its anchors to your data. For a CPU or a GPU."""

from detectron2.config import LazyCall as L

from dcedet import QualityOutputLayers, QualityRPN
from speckdet.config.loading import common
from speckdet.fitting.anchors import fit_anchor_sizes

from .common.model import glffm, gscem, model, nddm

_lite = common("lite")
data, dataloader, train = _lite.data, _lite.dataloader, _lite.train
optimizer, lr_multiplier = _lite.optimizer, _lite.lr_multiplier

data.fit.anchors = L(fit_anchor_sizes)(levels=2, per_level=2)
dataloader.batch_size = 8
dataloader.crops.update(size=96, mosaic=0.5)
dataloader.crops.augmentation.update(transpose=0.5, cubic=True)
train.update(base_iter=2400, backbone_weights="timm/resnet18.a1_in1k")

glffm.update(hidden=16, reduction=4)
model.backbone.update(out_channels=32, norm="BN", top_block=None, enhance=gscem, fuse=glffm)
model.backbone.update(in_features=["res2", "res3"], detail_feature="conv1", pool_block=8)
model.backbone.bottom_up.update(
    depth=18, out_features=["conv1", "res2", "res3"], freeze_at=0, freeze_statistics=False
)

# Nearly all KL, which is relative to an object's size: by the Wasserstein term, a 30 px object has
# one positive. And the paper ignores every anchor within about 15 px, in a crowd all of them.
nddm.update(alpha=0.04, thresholds=[0.924, 0.946], floor=0.05)
_rpn = model.proposal_generator
_rpn.update(
    _target_=QualityRPN,
    in_features=["p2", "p3"],
    anchor_matcher=nddm,
    batch_size_per_image=1024,
    loss_weight={"loss_rpn_cls": 16.0, "loss_rpn_loc": 32.0},
    pre_nms_topk=[100, 20_000],
    post_nms_topk=[64, 10_000],
    nms_thresh=0.8,
    test_objectness=0.03,
)
_rpn.head.num_anchors = 2
_rpn.anchor_generator.update(
    sizes="${data.fit.anchors}", aspect_ratios=[1.0], strides=[4, 8], offset=0.5
)

_heads = model.roi_heads
_heads.update(
    batch_size_per_image=64,
    positive_fraction=0.75,
    box_in_features=["p2"],
    proposal_append_gt=False,
    jittered_copies=1,
)
_heads.proposal_matcher.thresholds = [0.4]
_heads.box_pooler.update(output_size=5, scales=[1 / 4], sampling_ratio=1)
_heads.box_head.fc_dims = [256, 128]
_heads.box_predictor.update(
    _target_=QualityOutputLayers,
    cls_agnostic_bbox_reg=True,
    loss_weight={"loss_cls": 2.0, "loss_box_reg": 6.0},
    test_score_thresh=0.01,
    test_topk_per_image=10_000,
)
