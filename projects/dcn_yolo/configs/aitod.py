"""DCN-YOLO as published: AI-TOD v1, 300 epochs. The ablation's last row."""

from .ablation.base import data, dataloader, lr_multiplier, model, optimizer, train
from .common.model import context, dcr

model.backbone.update(block=dcr, context=context)
