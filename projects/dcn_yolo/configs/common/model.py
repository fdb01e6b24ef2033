"""The YOLOv5s base, and DCN-YOLO's two additions."""

from detectron2.config import LazyCall as L

import dcn_yolo
from speckdet.fitting.anchors import fit_anchor_shapes

anchors = L(fit_anchor_shapes)(levels=3, per_level=3)
dcr = L(dcn_yolo.DCRStage)(dilations=[1, 3, 5])
context = L(dcn_yolo.ContextStage)(heads=4)

model = L(dcn_yolo.DCNYOLO)(
    backbone=L(dcn_yolo.PAN)(
        bottom_up=L(dcn_yolo.CSPDarknet)(
            width=0.5, depth=0.33, strides=[8, 16, 32], in_channels="${data.channels}"
        ),
        block=L(dcn_yolo.C3Stage)(depth="${..bottom_up.depth}"),
        context=None,
    ),
    anchors="${data.fit.anchors}",
    num_classes="${data.num_classes}",
    loss=L(dcn_yolo.YOLOLoss)(
        box_gain=0.05,
        objectness_gain=1.0,
        class_gain=0.5,
        balance=[4.0, 1.0, 0.4, 0.1],
        max_ratio=4.0,
        scale="${dataloader.batch_size}",
    ),
    pixel_mean="${data.pixel_mean}",
    pixel_std="${data.pixel_std}",
    score_threshold=0.001,
    nms_threshold=0.6,
    max_candidates=100_000,
    max_detections=10_000,
)
