"""SpeckNet, SpeckDet's own detector, as a Detectron2 meta-architecture.

The names in `__all__` are the building blocks that a model file may name, so they never change.
"""

from specknet.backbone import PlainPyramid
from specknet.loss import SpeckLoss
from specknet.meta_arch import SpeckNet

__all__ = ["PlainPyramid", "SpeckLoss", "SpeckNet"]
