"""DCEDet as published: LEVIR-Ship, 12 epochs."""

from .aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

data.update(source="levir-ship", train_split="train", val_split="val")
dataloader.crops.size = 512
