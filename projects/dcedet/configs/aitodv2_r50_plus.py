"""DCEDet at the paper's width with the preset's changes, for AI-TOD-v2 on a GPU. Not measured."""

from .lite import data, dataloader, lr_multiplier, model, optimizer, train

data.update(source="aitodv2", train_split="trainval", val_split=None)
data.fit.anchors.levels = 3
dataloader.batch_size = 32
dataloader.crops.size = 256
train.update(epochs=36, backbone_weights="timm/resnet50.tv_in1k")
optimizer.lr = 2e-3

_stages = ["res2", "res3", "res4"]
model.backbone.update(in_features=_stages, out_channels=256, pool_block=32)
model.backbone.bottom_up.update(depth=50, out_features=["conv1", *_stages])
model.backbone.fuse.update(hidden=None, reduction=16)

# The preset's samples and proposals, for a crop of seven times the area.
model.proposal_generator.update(
    in_features=["p2", "p3", "p4"],
    batch_size_per_image=7168,
    pre_nms_topk=[700, 20_000],
    post_nms_topk=[448, 10_000],
)
model.proposal_generator.anchor_generator.strides = [4, 8, 16]
model.roi_heads.batch_size_per_image = 256
model.roi_heads.box_pooler.update(output_size=7, sampling_ratio=2)
model.roi_heads.box_head.fc_dims = [1024, 1024]
