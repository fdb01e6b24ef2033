"""DCEDet's preset as a config for Detectron2's own lazyconfig_train_net.py. Copy and change it.

    python lazyconfig_train_net.py --config-file lazyconfig_example.py

It reads the folder `my-data`, which needs a train and a val split.
"""

import torch
from detectron2.config import LazyCall as L
from detectron2.data import (
    build_detection_test_loader,
    build_detection_train_loader,
    get_detection_dataset_dicts,
)
from detectron2.data import transforms as T
from detectron2.solver import get_default_optimizer_params

from speckdet.data.catalog import register
from speckdet.data.loading.mapper import SceneMapper
from speckdet.evaluation.evaluator import AITODEvaluator
from speckdet.training.optimization import WarmupCosine
from speckdet.training.plan import fitted_model

register("mine", "my-data")

train = {
    "output_dir": "runs/lazyconfig",
    "init_checkpoint": "",
    "max_iter": 2000,
    "eval_period": 500,
    "log_period": 20,
    "device": "cuda" if torch.cuda.is_available() else "cpu",
    "amp": {"enabled": False},
    "ddp": {"broadcast_buffers": False},
    "checkpointer": {"period": 500, "max_to_keep": 2},
}

# Its classes and anchors follow the data, and it starts from ImageNet's weights.
model = fitted_model("dcedet/lite", "mine_train")

dataloader = {
    "train": L(build_detection_train_loader)(
        dataset=L(get_detection_dataset_dicts)(names="mine_train", filter_empty=False),
        mapper=L(SceneMapper)(
            is_train=True,
            augmentations=[
                L(T.RandomCrop)(crop_type="absolute", crop_size=(128, 128)),
                L(T.RandomFlip)(),
            ],
            scaled_like="mine_train",
        ),
        total_batch_size=8,
        num_workers=0,
    ),
    "test": L(build_detection_test_loader)(
        dataset=L(get_detection_dataset_dicts)(names="mine_val", filter_empty=False),
        mapper=L(SceneMapper)(is_train=False, scaled_like="mine_train"),
    ),
    "evaluator": L(AITODEvaluator)(dataset_name="mine_val"),
}

optimizer = L(torch.optim.AdamW)(
    params=L(get_default_optimizer_params)(base_lr="${..lr}", weight_decay_norm=0.0),
    lr=1e-3,
    weight_decay=0.05,
)
lr_multiplier = L(WarmupCosine)(warmup=0.03, end=0.02)
