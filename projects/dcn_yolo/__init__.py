"""DCN-YOLO (doi:10.3390/s25072241) as a Detectron2 meta-architecture. DCN means dilated here.

The names in `__all__` are the building blocks that a model file may name, so they never change.
"""

from dcn_yolo.backbone import CSPDarknet
from dcn_yolo.context import ContextStage
from dcn_yolo.dcr import DCRStage
from dcn_yolo.layers import C3Stage
from dcn_yolo.loss import YOLOLoss
from dcn_yolo.meta_arch import DCNYOLO
from dcn_yolo.neck import PAN

__all__ = ["DCNYOLO", "PAN", "C3Stage", "CSPDarknet", "ContextStage", "DCRStage", "YOLOLoss"]
