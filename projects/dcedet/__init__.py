"""DCEDet (Hu and others, 2025, doi:10.3390/rs17162876) as Detectron2 parts.

The names in `__all__` are the building blocks that a model file may name, so they never change.
"""

from dcedet.backbone.attention import ECA, MSCAM, SE
from dcedet.backbone.fpn import EnhancedFPN
from dcedet.backbone.glffm import GLFFM
from dcedet.backbone.gscem import GSCEM, GroupContext, SingleContext
from dcedet.backbone.resnet import build_resnet
from dcedet.backbone.timm import TimmBackbone
from dcedet.heads.quality import QualityOutputLayers, QualityRPN
from dcedet.heads.roi_heads import BatchedROIHeads
from dcedet.heads.rpn import WindowedRPN
from dcedet.matching.curriculum import Curriculum
from dcedet.matching.iou import IoUMatcher
from dcedet.matching.nddm import NDDMMatcher
from dcedet.matching.ranked import DotDMatcher, NWDRKAMatcher, RFLAMatcher
from dcedet.meta_arch import DCEDet

__all__ = [
    "ECA",
    "GLFFM",
    "GSCEM",
    "MSCAM",
    "SE",
    "BatchedROIHeads",
    "Curriculum",
    "DCEDet",
    "DotDMatcher",
    "EnhancedFPN",
    "GroupContext",
    "IoUMatcher",
    "NDDMMatcher",
    "NWDRKAMatcher",
    "QualityOutputLayers",
    "QualityRPN",
    "RFLAMatcher",
    "SingleContext",
    "TimmBackbone",
    "WindowedRPN",
    "build_resnet",
]
