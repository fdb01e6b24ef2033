"""Faster R-CNN with ResNet-50 as the AI-TOD benchmark sets it up, and DCEDet's three parts."""

from detectron2.config import LazyCall as L
from detectron2.layers import ShapeSpec
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from detectron2.modeling.box_regression import Box2BoxTransform
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.poolers import ROIPooler
from detectron2.modeling.proposal_generator import StandardRPNHead
from detectron2.modeling.roi_heads import FastRCNNConvFCHead, FastRCNNOutputLayers

import dcedet

_width = "${model.backbone.out_channels}"

gscem = L(dcedet.GSCEM)(
    group=L(dcedet.GroupContext)(channels=_width, kernels=[3, 5, 7, 9]),
    attention=L(dcedet.SingleContext)(channels=_width),
)
glffm = L(dcedet.GLFFM)(channels=_width, hidden=None, reduction=16)
nddm = L(dcedet.NDDMMatcher)(
    alpha=L(dcedet.Curriculum)(
        shape="root", start=0.3, end=0.85, epochs="${train.epochs}", max_iter="${train.max_iter}"
    ),
    thresholds=[0.3, 0.7],
    beta=12.7,
    root=True,
)

model = L(dcedet.DCEDet)(
    backbone=L(dcedet.EnhancedFPN)(
        bottom_up=L(dcedet.build_resnet)(
            depth=50,
            in_channels="${data.channels}",
            out_features=["res2", "res3", "res4", "res5"],
            freeze_at=2,
            freeze_statistics=True,
        ),
        in_features="${.bottom_up.out_features}",
        out_channels=256,
        norm="",
        top_block=L(LastLevelMaxPool)(),
        enhance=None,
        fuse=None,
    ),
    proposal_generator=L(dcedet.WindowedRPN)(
        in_features=["p2", "p3", "p4", "p5", "p6"],
        head=L(StandardRPNHead)(in_channels=_width, num_anchors=3),
        anchor_generator=L(DefaultAnchorGenerator)(
            sizes=[[32], [64], [128], [256], [512]],
            aspect_ratios=[0.5, 1.0, 2.0],
            strides=[4, 8, 16, 32, 64],
            offset=0.0,
        ),
        anchor_matcher=L(dcedet.IoUMatcher)(thresholds=[0.3, 0.7]),
        box2box_transform=L(Box2BoxTransform)(weights=[1.0, 1.0, 1.0, 1.0]),
        batch_size_per_image=256,
        positive_fraction=0.5,
        pre_nms_topk=[3000, 3000],
        post_nms_topk=[3000, 3000],
        nms_thresh=0.7,
    ),
    roi_heads=L(dcedet.BatchedROIHeads)(
        num_classes="${data.num_classes}",
        batch_size_per_image=512,
        positive_fraction=0.25,
        proposal_matcher=L(Matcher)(
            thresholds=[0.5], labels=[0, 1], allow_low_quality_matches=False
        ),
        box_in_features=["p2", "p3", "p4", "p5"],
        box_pooler=L(ROIPooler)(
            output_size=7,
            scales=[1 / 4, 1 / 8, 1 / 16, 1 / 32],
            sampling_ratio=0,
            pooler_type="ROIAlignV2",
        ),
        box_head=L(FastRCNNConvFCHead)(
            input_shape=L(ShapeSpec)(
                channels=_width,
                height="${model.roi_heads.box_pooler.output_size}",
                width="${.height}",
            ),
            conv_dims=[],
            fc_dims=[1024, 1024],
        ),
        box_predictor=L(FastRCNNOutputLayers)(
            input_shape=L(ShapeSpec)(channels="${model.roi_heads.box_head.fc_dims[1]}"),
            box2box_transform=L(Box2BoxTransform)(weights=[10.0, 10.0, 5.0, 5.0]),
            num_classes="${data.num_classes}",
            test_score_thresh=0.05,
            test_nms_thresh=0.5,
            test_topk_per_image=3000,
        ),
    ),
    pixel_mean="${data.pixel_mean}",
    pixel_std="${data.pixel_std}",
)
