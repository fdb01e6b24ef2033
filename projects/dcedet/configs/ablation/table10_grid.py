"""Baseline + NDDM, trained on train and scored on val. Override alpha's start and end."""

from .table1_nddm import data, dataloader, lr_multiplier, model, optimizer, train

data.update(train_split="train", val_split="val")
train.validations = 1
