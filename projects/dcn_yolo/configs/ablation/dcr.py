"""YOLOv5s + DCR."""

from ..common.model import dcr
from .base import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.block = dcr
