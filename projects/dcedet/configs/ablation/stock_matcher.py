"""The baseline with Detectron2's own heads and matcher, which has no floor."""

from detectron2.config import LazyCall as L
from detectron2.modeling import StandardROIHeads
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.proposal_generator import RPN

from ..faster_rcnn_aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

model.roi_heads._target_ = StandardROIHeads
model.proposal_generator._target_ = RPN
model.proposal_generator.anchor_matcher = L(Matcher)(
    thresholds=[0.3, 0.7], labels=[0, -1, 1], allow_low_quality_matches=True
)
