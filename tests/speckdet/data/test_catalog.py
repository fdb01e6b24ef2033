"""Our sets in Detectron2's catalog, and its sets as ours."""

import importlib

import numpy as np
import pytest
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    MetadataCatalog,
    build_detection_test_loader,
)
from detectron2.data import transforms as T
from detectron2.data.datasets import register_coco_instances
from detectron2.utils.visualizer import Visualizer

from speckdet import SpeckDetError
from speckdet.data.catalog import register
from speckdet.data.loading.mapper import SceneMapper
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.registered import listed, open_listed
from support import datasets as sets
from support.models import fitted, quick_config, spots


@pytest.mark.parametrize("write", [sets.write_coco, sets.write_voc, sets.write_vector])
def test_there_and_back(write, tmp_path):
    write(tmp_path)
    names = register("back", tmp_path)
    again = open_listed(
        {name.removeprefix("back_"): listed(name) for name in names}, LabelOptions()
    )
    assert sets.contents(again) == sets.contents(open_dataset(tmp_path))
    image, blank = DatasetCatalog.get(names[0])[0], np.zeros((sets.HEIGHT, sets.WIDTH, 3), np.uint8)
    assert (
        Visualizer(blank, MetadataCatalog.get(names[0])).draw_dataset_dict(image).get_image().any()
    )


def test_a_registered_set_is_for_training_whatever_its_file_is_called(tmp_path):
    for name, number in (("test_me", 0), ("train_me", 1)):
        sets.write_image(tmp_path / f"{name}.png", sets.noise(number))
        image = {"id": 1, "file_name": f"{name}.png", "width": sets.WIDTH, "height": sets.HEIGHT}
        box = {"id": 1, "image_id": 1, "category_id": 7, "bbox": [1, 1, 9, 9]}
        # The two files number their classes differently.
        classes = [{"id": 7, "name": "car"}, {"id": 9 - 8 * number, "name": "bus"}]
        labels = sets.write(
            tmp_path / f"{name}.json",
            {"images": [image], "annotations": [box], "categories": classes},
        )
        register_coco_instances(name, {}, str(labels), str(tmp_path))
    cfg = quick_config(
        "dcedet/aitodv2_r50_1x", "test_me", "", "dataloader.test.dataset.names=train_me"
    )
    (train,), (val,), *_ = fitted(cfg).train_val
    assert (train.path.stem, val.path.stem) == ("test_me", "train_me")
    assert train.labels.classes == val.labels.classes == [0]
    with pytest.raises(SpeckDetError, match=r"No set is registered as train_mee.*Did you mean"):
        listed("train_mee")


def test_the_benchmarks_are_registered_without_being_read(monkeypatch, tmp_path):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    importlib.import_module("speckdet.data.register_benchmarks")
    assert {"aitodv2_trainval", "aitod_test", "levirship_val", "usod_train"} <= set(DatasetCatalog)
    with pytest.raises(SpeckDetError, match="Get the data from"):
        DatasetCatalog.get("usod_train")


def test_the_mapper_reads_five_bands_of_16_bits(tmp_path):
    image = spots([(8, 16, 16, 24)], 64, 64, 5, np.uint16, dark=3000, bright=9000)
    sets.write_raster(tmp_path / "a.tif", image)
    sets.write(tmp_path / "a.txt", "0 0.1875 0.3125 0.125 0.125")
    register("deep", tmp_path)
    mapper = SceneMapper(True, [T.RandomFlip(1.0), T.Resize(128)], scaled_like="deep_train")
    ((item,),) = build_detection_test_loader(DatasetCatalog.get("deep_train"), mapper=mapper)
    assert item["instances"].gt_boxes.tensor.tolist() == [[96, 32, 112, 48]]
    assert item["image"].shape == (5, 128, 128) and item["image"][:, 34:46, 98:110].min() > 200
    assert item["image"][:, :, :90].max() < 20

    cfg = quick_config("specknet/base", tmp_path, "")
    cfg.dataloader.train.mapper = {
        "_target_": DatasetMapper,
        "is_train": True,
        "augmentations": [],
        "image_format": "RGB",
    }
    with pytest.raises(SpeckDetError, match="reads only 8-bit colour"):
        fitted(cfg)
