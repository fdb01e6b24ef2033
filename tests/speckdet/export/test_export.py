import numpy as np
import pytest

from speckdet import Detector
from speckdet.data.synthetic import generate_scene
from speckdet.errors import SpeckDetError
from speckdet.export import onnx_file
from speckdet.export.onnx_file import agree, export_onnx
from speckdet.model_files.model_file import load_model
from speckdet.training.run import train_config
from support.datasets import write_image
from support.models import quick_config


def test_onnx_agrees_with_torch_at_any_size(trained, cli, tmp_path):
    assert (
        cli("export", trained, "--output", tmp_path / "m.onnx", "--json").json[
            "detections_compared"
        ]
        > 20
    )
    exported, original = (
        Detector.load(tmp_path / "m.onnx", "cpu"),
        Detector.load(trained, "cpu", mixed_precision=False),
    )
    assert exported.info == original.info
    scene = generate_scene(999, 320)[0]
    for image in (scene, scene[:77, :301], scene[:33, :1]):
        assert agree(exported(image, threshold=0), original(image, threshold=0))
    assert len(exported(scene)) > 20
    blank = np.full((64, 64, 3), 100, np.uint8)
    assert len(exported(blank)) == len(original(blank)) == 0
    result = cli(
        "predict",
        tmp_path / "m.onnx",
        write_image(tmp_path / "a.png", scene),
        "--output",
        tmp_path / "out",
        "--device=cpu",
        "--json",
    )
    assert sum(result.json["counts"].values()) == len(original(scene))


@pytest.mark.trains
def test_a_pyramid_of_many_levels_exports(scenes, tmp_path):
    settings = [
        "data.train_split=train",
        "model.backbone.bottom_up.depth=18",
        "model.backbone.bottom_up.freeze_statistics=False",
        "model.backbone.out_channels=16",
        "model.roi_heads.box_head.fc_dims=[16,16]",
        "model.proposal_generator.post_nms_topk=[50,100]",
    ]
    train_config(quick_config("dcedet/aitodv2_r50_1x", scenes, tmp_path / "run", *settings))
    assert export_onnx(*load_model(tmp_path / "run"), tmp_path / "m.onnx") > 100


def test_a_graph_that_disagrees_is_not_written(runs, tmp_path, monkeypatch):
    run = onnx_file.ExportedNetwork.__call__
    monkeypatch.setattr(
        onnx_file.ExportedNetwork,
        "__call__",
        lambda *args: [d.shift(0.5, 0.5) for d in run(*args)],
    )
    with pytest.raises(SpeckDetError, match="was not written"):
        export_onnx(*load_model(runs("dcn_yolo/lite")), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_only_an_export_is_replaced(runs, tmp_path):
    mine = tmp_path / "m.onnx"
    for _ in range(2):
        export_onnx(*load_model(runs("specknet/base")), mine)
    mine.write_text("mine")
    with pytest.raises(SpeckDetError, match="won't be replaced"):
        export_onnx(*load_model(runs("specknet/base")), mine)
    assert mine.read_text() == "mine"
