"""DCEDet as published: LEVIR-Ship, 12 epochs."""

from .aitodv2_r50_1x import data, dataloader, lr_multiplier, model, optimizer, train

# The paper trains on the training split and scores the last weights, so nothing is validated.
data.update(source="levir-ship", train_split="train")
dataloader.crops.size = 512
