import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.data import Metadata
from detectron2.structures import Boxes, Instances
from PIL import Image

from speckdet.visualization.drawing import class_colour
from speckdet.visualization.visualizer import TinyVisualizer
from support.datasets import noise, write_raster

DEMO = Path(__file__).parents[3] / "tools/demo.py"


@pytest.mark.parametrize("scale", [1, 2])
def test_1500_boxes_are_outlined_and_none_is_hidden(scale):
    corners = np.array([(x, y, x + 6, y + 6) for x in range(8, 800, 16) for y in range(8, 728, 24)])
    classes = np.arange(1500) % 2
    instances = Instances(
        (800, 800),
        pred_boxes=Boxes(torch.tensor(corners)),
        scores=torch.rand(1500),
        pred_classes=torch.tensor(classes),
    )
    visualizer = TinyVisualizer(
        np.full((800, 800, 3), 90, np.uint8), Metadata(thing_classes=["$a^$", "b"]), scale
    )
    image = visualizer.draw_instance_predictions(instances).get_image()
    for (x0, y0, x1, y1), k in zip(corners * scale, classes):
        assert (image[y0:y1, x0:x1] == 90).all()
        assert tuple(image[y0, x0 - 1]) == tuple(image[y1, x1]) == class_colour(k)


def test_no_boxes_leave_the_image_alone():
    empty = Instances(
        (9, 9),
        pred_boxes=Boxes(torch.zeros(0, 4)),
        scores=torch.zeros(0),
        pred_classes=torch.zeros(0).long(),
    )
    assert (
        TinyVisualizer(np.full((9, 9, 3), 90)).draw_instance_predictions(empty).get_image() == 90
    ).all()


def demo(monkeypatch, output, *arguments):
    monkeypatch.setattr(sys, "argv", ["demo.py", "--output", str(output), *map(str, arguments)])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(DEMO), run_name="__main__")
    return [np.asarray(Image.open(path)) for path in output.glob("*g")]


@pytest.mark.slow
@pytest.mark.parametrize("show", ["truth", "batches", "anchors"])
def test_pictures_of_the_training_data(show, scenes, tmp_path, monkeypatch):
    pictures = demo(monkeypatch, tmp_path, "--show", show, "--data", scenes, "--count", 2)
    colours = [(40, 140, 255)] if show == "anchors" else [class_colour(k) for k in range(3)]
    assert len(pictures) == 2
    assert all(
        any((picture == colour).all(axis=2).sum() > 100 for colour in colours)
        for picture in pictures
    )


@pytest.mark.parametrize(("preset", "rows"), [("dcedet/lite", 2), ("dcn_yolo/lite", 1)])
def test_pictures_from_a_model(preset, rows, runs, scenes, tmp_path, monkeypatch):
    arguments = ["--model", runs(preset), "--input", next(scenes.glob("images/test/*"))]
    (features,) = demo(monkeypatch, tmp_path / "features", "--show", "features", *arguments)
    assert features.shape[0] // 640 == rows and features.shape[1] // 640 == 3
    assert len(demo(monkeypatch, tmp_path / "detections", *arguments)) == 1


@pytest.mark.parametrize("show", ["detections", "features"])
def test_pictures_take_the_flags_for_reading(show, runs, tmp_path, monkeypatch):
    scene = write_raster(tmp_path / "scene.tif", noise(0, bands=5))
    arguments = ["--show", show, "--model", runs("dcedet/lite"), "--input", scene]
    assert len(demo(monkeypatch, tmp_path / "pictures", *arguments, "--bands", "3,2,1")) == 1
