"""DCEDet with GSCEM on ResNet's own maps, as the paper's text has it."""

from detectron2.config import LazyCall as L

from dcedet import GSCEM, GroupContext, SingleContext

from ..aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.enhance = None
model.backbone.enhance_inputs = [
    L(GSCEM)(group=L(GroupContext)(channels=width), attention=L(SingleContext)(channels=width))
    for width in (256, 512, 1024, 2048)
]
