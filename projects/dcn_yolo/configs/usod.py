"""DCN-YOLO as published: USOD, 300 epochs."""

from .aitod import data, dataloader, lr_multiplier, model, optimizer, train

# USOD's val2017 is the paper's test set, so nothing is validated on it.
data.update(source="usod", train_split="train")
dataloader.crops.size = 640
