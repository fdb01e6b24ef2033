"""DCEDet (Hu and others, 2025, doi:10.3390/rs17162876) as Detectron2 parts.

The names in `__all__` are the building blocks that a model file may name, so they never change.
"""

from dcedet.attention import ECA, MSCAM, SE
from dcedet.curriculum import Curriculum
from dcedet.fpn import EnhancedFPN
from dcedet.glffm import GLFFM
from dcedet.gscem import GSCEM, GroupContext, SingleContext
from dcedet.iou_matcher import IoUMatcher
from dcedet.meta_arch import DCEDet
from dcedet.nddm import NDDMMatcher
from dcedet.quality import QualityOutputLayers, QualityRPN
from dcedet.resnet import build_resnet
from dcedet.roi_heads import BatchedROIHeads
from dcedet.rpn import WindowedRPN

__all__ = [
    "ECA",
    "GLFFM",
    "GSCEM",
    "MSCAM",
    "SE",
    "BatchedROIHeads",
    "Curriculum",
    "DCEDet",
    "EnhancedFPN",
    "GroupContext",
    "IoUMatcher",
    "NDDMMatcher",
    "QualityOutputLayers",
    "QualityRPN",
    "SingleContext",
    "WindowedRPN",
    "build_resnet",
]
