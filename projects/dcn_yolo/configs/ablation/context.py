"""YOLOv5s + CONTEXT."""

from ..common.model import context
from .base import data, dataloader, lr_multiplier, model, optimizer, train

model.backbone.context = context
