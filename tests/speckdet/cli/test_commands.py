import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speckdet.data.opening import open_dataset
from support import datasets as sets
from support.models import PRESETS, QUICK

ROOT = Path(__file__).parents[3]


def test_help_and_configs_need_no_torch():
    code = "import sys; from speckdet.cli.main import main; main(['configs'])"
    code += "; assert 'torch' not in sys.modules"
    assert "dcedet/aitodv2_r50_1x" in subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )


def test_check(cli, tmp_path):
    summary = cli("check", sets.write_yolo(tmp_path), "--json").json
    assert (summary["images"], summary["objects"], summary["classes"]) == (
        4,
        5,
        {"car": 2, "ship": 3},
    )
    assert (summary["sizes"], summary["problems"]) == ({"vt": 3, "t": 2, "s": 0, "m": 0}, [])
    sets.write(tmp_path / "labels/val/c.txt", "\n0 1 2")
    assert "c.txt, line 2: 3 values" in cli("check", tmp_path, status=1).out


def test_progress_reaches_its_end(tmp_path, caplog):
    with caplog.at_level("DEBUG", "speckdet.progress"):
        open_dataset(sets.write_yolo(tmp_path))
    assert [record.args[1:3] for record in caplog.records] == [(done, 4) for done in range(5)]


@pytest.mark.trains
def test_train_says_what_it_repaired_and_stops_on_errors(cli, tmp_path):
    data = sets.write_yolo(
        tmp_path / "data [1]", {"train": {"a": [(0, -2, 4, 9, 9)]}, "val": {"b": []}}
    )
    result = cli(
        "train",
        "dcn_yolo/lite",
        *QUICK[:3],
        "--data",
        data,
        "--output",
        tmp_path / "ü",
        *QUICK[3:],
        "--json",
    )
    assert re.search(r"repaired: .*a.txt, line 1: clipped", result.err)
    assert Path(result.json["model"]).exists() and Path(result.json["report"]).exists()
    sets.write(data / "images/train/a.png", "")
    assert (
        "a.png"
        in cli("train", "dcn_yolo/lite", "--data", data, "--output", tmp_path / "no", status=1).err
    )
    assert not (tmp_path / "no").exists()


def test_eval_matches_classes_by_name_and_equals_score(cli, runs, scenes, tmp_path):
    model, dataset = runs("dcedet/lite"), open_dataset(scenes)
    expected = cli("eval", model, "--data", scenes, "--split", "test", "--json").json
    samples, ids = dataset.split("test"), [7, 0, 3]
    truth = {
        "images": [{"id": i, "file_name": sample.path.name} for i, sample in enumerate(samples)],
        "categories": [{"id": i, "name": name.upper()} for i, name in zip(ids, dataset.classes)],
        "annotations": [
            {"image_id": i, "category_id": ids[k], "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for i, sample in enumerate(samples)
            for k, (x0, y0, x1, y1) in zip(sample.truth.classes, sample.truth.boxes.tolist())
        ],
    }
    shutil.copytree(scenes / "images/test", tmp_path / "set")
    path = sets.write(tmp_path / "set/test.json", truth)
    metrics = cli("eval", model, "--data", path, "--output", tmp_path / "out", "--json").json
    assert metrics["classes"]["SHIP"]["AP"] == pytest.approx(expected["classes"]["ship"]["AP"])
    assert metrics["AP"] == pytest.approx(expected["AP"])
    scored = cli("score", path, tmp_path / "out/detections.json", "--json").json
    for name, row in scored.pop("classes").items():
        assert row.items() <= metrics["classes"][name].items()
    assert scored.items() <= metrics.items()
    assert metrics == json.loads((tmp_path / "out/scores.json").read_text())

    truth["categories"][1]["name"] = "boat"
    assert (
        "boat, but the model knows"
        in cli("eval", model, "--data", sets.write(path, truth), status=1).err
    )


def test_train_net_scores_what_eval_does(cli, runs, scenes, monkeypatch, capsys):
    expected = cli("eval", runs("dcedet/lite"), "--data", scenes).out
    settings = [f"data.source={scenes}", f"train.init_checkpoint={runs('dcedet/lite')}"]
    monkeypatch.setattr(
        sys, "argv", ["train_net.py", "--config-file", "dcedet/lite", "--eval-only", *settings]
    )
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(str(ROOT / "tools/train_net.py"), run_name="__main__")
    assert expected.startswith(printed := capsys.readouterr().out) and "oLRP" in printed


@pytest.mark.parametrize("preset", PRESETS)
def test_profile_adds_up(preset, cli):
    result = cli("profile", preset, "--size", 64, "--json").json
    for key in ("parameters", "macs"):
        assert sum(part[key] for part in result["parts"].values()) == result[key] > 0


def test_profile_counts_yolov5ss_published_cost(cli):
    result = cli("profile", "dcn_yolo/ablation/base", "--size", 160, "--classes", 80, "--json").json
    assert 2 * 16 * result["macs"] == pytest.approx(16.5e9, rel=0.01)  # GFLOPs at 640 px


@pytest.mark.parametrize(("output", "folder"), [("../demo", "demo-2"), (".", "demo/demo-2")])
@pytest.mark.trains
def test_demo(output, folder, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("speckdet.cli.demo.SCENES", {"train": 2, "val": 1, "test": 1})
    sets.write(tmp_path / "demo/earlier.txt", "kept")
    monkeypatch.chdir(tmp_path / "demo")
    result = cli("demo", "--output", output, *QUICK)
    assert "generated" in result.out and "AP50" in result.out
    assert len(list(tmp_path.glob(f"{folder}/detections/*.preview.jpg"))) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train dcedet/lite --output {tmp}/r", "Pass --data"),
        ("train dcedet/lite --data {data}", "Pass --output"),
        ("train dcedet/aitodv2_r50_1x --output {tmp}/r", "aitod, which is not there"),
        ("train dcedet/lite --data {data} --output {tmp}/r --bands 4", "3 bands"),
        ("train dcedet/lite --data {data} --output {tmp}/r train.epochs=0", "at least 1"),
        ("train dcedet/lite --data {data} --output {tmp}/r train.accumulate=7", "equal parts"),
        ("train dcedet/lite --data {data} --output {tmp}/r train.device=cuda:99", "not available"),
        (
            "train dcedet/lite --data {data} --output {tmp}/r train.backbone_weights=x.pth",
            "No ImageNet",
        ),
        (
            "train dcedet/lite --data {data} --output {tmp}/r model.backbone.out_channels=30",
            "30 channels",
        ),
        ("eval {tmp} --data {data}", "No model at"),
        ("check {tmp}/nowhere", "No data at"),
        ("check {data}/images", "no labels in a known format"),
        ("score {tmp}/a.json {tmp}/b.json", "a.json: No such file"),
    ],
)
def test_mistakes_get_a_message(arguments, message, cli, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    result = cli(*(word.format(tmp=tmp_path, data=scenes) for word in arguments.split()), status=1)
    assert message in result.err and not result.out
