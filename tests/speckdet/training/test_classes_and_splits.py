"""Which classes and images a run learns from, and what fine-tuning keeps."""

import shutil
from types import SimpleNamespace

import pytest
import torch

import speckdet
from speckdet.config.loading import load_config
from speckdet.model_files.architecture import describe
from speckdet.model_files.model_file import save_model
from speckdet.model_files.stored_graph import FLOAT_GRAPH, read_graphs
from speckdet.profiling import untrained_model
from speckdet.training import diagnosis, fine_tuning
from speckdet.training.fine_tuning import fine_tune
from speckdet.training.prepare_data import prepare_data
from support import as_user
from support.colours import colour_run, coloured_set
from support.models import fitted, quick_config, randomize, spot_detector

NARROW = ["model.backbone.bottom_up.depth=18", "model.backbone.out_channels=32"]


def class_outputs(model, name):
    """For random features: (places, classes, values) that belong to a class, and all the rest."""
    torch.manual_seed(0)
    if name == "specknet/base":
        rows = model.head.p2(torch.randn(9, 32, 1, 1)).flatten(1)
        return rows[:, 4:, None], rows[:, :4]
    if name == "dcn_yolo/aitod":
        rows = model.head([torch.randn(9, model.head.predict[0].in_channels, 1, 1)])[0].flatten(
            0, 3
        )
        return rows[:, 5:, None], rows[:, :5]
    if name.endswith("retinanet"):
        logits = model.head.cls_score(torch.randn(2, 32, 1, 1)).reshape(18, -1, 1)
        return logits, model.head.bbox_pred.weight
    logits, deltas = model.roi_heads.box_predictor(torch.randn(9, 16))
    return torch.cat([logits[:, :-1, None], deltas.view(9, -1, 4)], dim=2), logits[:, -1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("specknet/base", []),
        ("dcn_yolo/aitod", ["model.backbone.bottom_up.width=0.125"]),
        ("dcedet/baselines/retinanet", [*NARROW, "model.backbone.top_block.in_channels=512"]),
        ("dcedet/faster_rcnn_aitodv2_r50_1x", [*NARROW, "model.roi_heads.box_head.fc_dims=[8,16]"]),
    ],
)
def test_each_class_goes_on_from_the_one_of_its_name(name, settings, tmp_path):
    def made(*classes):
        cfg = load_config(name, settings)
        model = untrained_model(cfg, len(classes))
        changes = {"architecture": describe(cfg.model), "thresholds": [0.5] * len(classes)}
        return model, spot_detector(classes=list(classes), **changes).info

    old, old_info = made("car", "ship", "tank")
    save_model(tmp_path / "model.safetensors", randomize(old).state_dict(), old_info)
    old_classes, old_rest = class_outputs(old, name)
    for classes, kept in (
        (["Tank", "pool", "car", "ship"], {0: 2, 2: 0, 3: 1}),
        (["ship", "vehicle", "tank"], {0: 1, 1: 0, 2: 2}),
    ):
        new, info = made(*classes)
        fine_tune(new, info, tmp_path)
        new_classes, new_rest = class_outputs(new, name)
        torch.testing.assert_close(new_classes[:, [*kept]], old_classes[:, [*kept.values()]])
        torch.testing.assert_close(new_rest, old_rest)


@pytest.mark.trains
def test_a_model_still_knows_its_classes_in_another_order(made_once, tmp_path):
    start, data = colour_run(made_once, "RGB")
    before = speckdet.evaluate(start, data)["AP50"]
    data = coloured_set(tmp_path / "set", ("blue", "red"))
    overrides = [*as_user.QUICK, *as_user.UNCHANGED, f"train.init_checkpoint={start}"]
    run = speckdet.train(data, tmp_path / "run", overrides=overrides)
    assert speckdet.evaluate(run.folder, data)["AP50"] > before - 15 > 45


@pytest.mark.trains
def test_as_published_keeps_every_image_and_lets_no_reported_one_choose(cli, tmp_path):
    data = coloured_set(tmp_path / "set")
    for suffix in (".png", ".txt"):
        shutil.copy(data / f"val/12{suffix}", data / f"train/again{suffix}")

    def train(folder, *flags):
        return cli(
            "train", "--data", data, "--output", tmp_path / folder, *as_user.QUICK, *flags
        ).err

    log = train("default")
    assert "12 training images" in log and "1 training image left out" in log
    assert "--as-published" in log and "Raise train.max_iter from 2" in log
    flags = ["--as-published", "--classes", "blue"]
    log = train("published", *flags)
    assert "13 training images" in log and "0 validation images" in log and "left out" not in log
    graphs, info = read_graphs(tmp_path / "published/model.safetensors")
    assert (list(graphs), info.classes) == ([FLOAT_GRAPH], ["blue"])
    assert "Resuming" in train("published", *flags, "--resume")

    (data / "val").rename(data / "test")
    shutil.copytree(data / "train", data / "val")
    published = prepare_data(quick_config("specknet/base", data, "", "data.as_published=True"))
    assert (len(published.train), len(published.val)) == (13, 13)


@pytest.mark.parametrize(
    ("validation", "images", "training", "crop", "said"),
    [
        (30, 5, 0, 64, ""),
        (None, 5, 50, 64, ""),
        (0.5, 5, 50, 64, "validation images are unlike"),
        (0.5, 1, 50, 64, ""),  # Four objects may be missed by chance.
        (None, 5, 0, 64, "whether the labels lie on them"),
        (0, 1, 0, 32, "don't fit its crops"),
    ],
)
def test_a_run_near_ap_0_names_the_likely_cause(
    validation, images, training, crop, said, tmp_path, caplog
):
    def scored(ap):
        return None if ap is None else SimpleNamespace(metrics={"AP": ap})

    settings = ["train.max_iter=500", "data.zoom=1.5", f"dataloader.crops.size={crop}"]
    cfg = quick_config("specknet/base", as_user.small_set(tmp_path), "", *settings)
    fit = fitted(cfg)
    data = prepare_data(cfg)
    data = SimpleNamespace(train=data.train, val=data.val * images)
    diagnosis.report_if_useless(
        fit.cfg, data, fit.info, scored(validation), lambda _: scored(training)
    )
    assert said in caplog.text and ("near 0" in caplog.text) == bool(said)


@pytest.mark.parametrize(
    ("new", "earlier"),
    [(["vehicle", "pedestrian"], [1, 0]), (["car", "pedestrian"], [None, None])],
)
def test_only_one_class_at_a_time_counts_as_renamed(new, earlier):
    assert fine_tuning._earlier_classes(["person", "vehicle"], new) == earlier
