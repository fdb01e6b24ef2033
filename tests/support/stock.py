"""Configs made of Detectron2's own parts, narrowed to run in a moment."""

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances

from speckdet.data.coco_copy import write_as_coco
from speckdet.data.opening import open_dataset

CONFIG = """
import warnings
from detectron2.config import LazyCall as L
from detectron2.layers import ShapeSpec
from support.stock import register

with warnings.catch_warnings(action="ignore"):
    from detectron2.model_zoo import get_config

register({data!r})
model = get_config("common/models/{model}.py").model
optimizer = get_config("common/optim.py").SGD
lr_multiplier = get_config("common/coco_schedule.py").lr_multiplier_1x
train = get_config("common/train.py").train
train.update(device="cpu", max_iter=3, output_dir={output!r})
optimizer.lr = 1e-4

_resnet = model.backbone.bottom_up
_resnet.stem.norm = _resnet.stages.norm = "BN"
_resnet.stages.depth = 18
del _resnet.stages.stride_in_1x1
model.backbone.out_channels = 32
if "head" in model:
    model.head.update(input_shape=[ShapeSpec(channels=32)] * 5, conv_dims=[64], prior_prob=0.3)
    model.backbone.top_block.in_channels = 32 if "in_feature" in model.backbone.top_block else 512
else:
    model.proposal_generator.head.in_channels = 32
    model.proposal_generator.post_nms_topk = [50, 50]
    for _head, _predictor in zip(model.roi_heads.box_heads, model.roi_heads.box_predictors):
        _head.update(input_shape=ShapeSpec(channels=32, height=7, width=7), fc_dims=[16])
        _predictor.input_shape = ShapeSpec(channels=16)
"""
OUR_LOADER = """
from speckdet.config.loading import common

data, dataloader = common("base").data, common("base").dataloader
data.source, dataloader.test.dataset.names = "stock_train", "stock_val"
dataloader.train.total_batch_size, dataloader.crops.size = 2, 64
"""
THEIR_LOADER = """
dataloader = get_config("common/data/coco.py").dataloader
dataloader.train.dataset.names, dataloader.test.dataset.names = "stock_train", "stock_val"
dataloader.train.update(total_batch_size=2, num_workers=0)
dataloader.test.num_workers = 0
dataloader.train.mapper.augmentations[0].short_edge_length = (160, 192)
dataloader.test.mapper.augmentations[0].short_edge_length = 192
"""


def as_coco(source, folder):
    write_as_coco(open_dataset(source), folder)


def register(folder):
    for split in ("train", "val"):
        for catalog in (DatasetCatalog, MetadataCatalog):
            catalog.pop(f"stock_{split}", None)
        labels = f"{folder}/annotations/{split}.json"
        register_coco_instances(f"stock_{split}", {}, labels, f"{folder}/images")


def write_config(path, model, data, output, loader=OUR_LOADER, more=""):
    path.write_text(CONFIG.format(model=model, data=str(data), output=str(output)) + loader + more)
    return path
