"""DCN-YOLO with the loss gains as the paper prints them."""

from ..aitod import data, dataloader, lr_multiplier, model, optimizer, train

model.loss.update(objectness_gain=0.05, class_gain=0.5, box_gain=1.0)
