"""DCN-YOLO at the paper's width with the preset's changes, for AI-TOD-v2 on a GPU. Not measured."""

from .lite import data, dataloader, lr_multiplier, model, optimizer, train

data.update(source="aitodv2", train_split="trainval", val_split=None)
dataloader.batch_size = 64
dataloader.crops.size = 256
train.epochs = 100
optimizer.lr = 0.005

model.backbone.bottom_up.width = 0.5
