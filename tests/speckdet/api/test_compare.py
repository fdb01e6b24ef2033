"""`compare`, with models that find every bright spot and differ in their thresholds."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import speckdet
from speckdet.api.comparing import compare
from speckdet.api.tables import as_csv, latex, markdown
from speckdet.data.opening import open_dataset
from speckdet.data.splits.train_val import image_marks
from speckdet.evaluation.comparison import ScoredRun, table_rows
from speckdet.inference.runner import Runner
from speckdet.visualization.drawing import BLUE, GREEN, RED
from support import as_user
from support.models import spot_detector, spots


@pytest.fixture
def data(tmp_path):
    """Two images, each with an object and a bright spot that is none."""
    for number in range(2):
        boxes = [(8, 8, 16, 16), (40 + number, 40, 48 + number, 48)]
        as_user.yolo(tmp_path / f"set/val/{number}.png", spots(boxes, 64, 64), boxes[:1])
    return tmp_path / "set"


@pytest.fixture
def add_run(monkeypatch, tmp_path):
    detectors = {}
    monkeypatch.setattr(Runner, "load", lambda model, *_: detectors[Path(model)])

    def add(name, seed=0, lr=0.1, **info):
        folder = tmp_path / "runs" / name
        train = {"seed": seed, "output_dir": str(folder)}
        config = {"data": {"source": name}, "train": train, "optimizer": {"lr": lr}}
        as_user.text(folder / "run.json", {"format_version": 2, "data": {}, "config": config})
        detectors[folder] = spot_detector(**info)
        return folder

    return add


def test_runs_that_differ_only_in_seed_share_a_row(add_run, data, cli, tmp_path):
    runs = [
        add_run("base-seed0"),
        add_run("blind", lr=0.2, thresholds=[0.95]),
        add_run("base-seed1", seed=1, thresholds=[0.95]),
    ]
    result = cli("compare", *runs, "--data", data, "--output", tmp_path / "out", "--json").json
    base, blind = result["rows"]
    assert (base["name"], blind["name"]) == ("base", "blind")
    assert base["mean"]["count_error"] == 0  # Of +100 and -100.
    assert base["deviation"]["count_error"] == pytest.approx(np.std([100, -100], ddof=1))
    assert blind["deviation"]["AP"] is None and blind["mean"]["APm"] is None
    assert result["runs"][str(runs[1])] == speckdet.evaluate(runs[1], data)
    assert result == json.loads((tmp_path / "out/comparison.json").read_text())

    for table, name in (("markdown", "table.md"), ("latex", "table.tex"), ("csv", "table.csv")):
        printed = cli("compare", *runs, "--data", data, "--table", table)
        written = (tmp_path / "out" / name).read_text("utf-8-sig")
        assert written.startswith(printed.out) and ("means little" in written) == (table != "csv")
    assert "means little" in printed.err
    assert "| 0.0 ± 141.4 |" in (tmp_path / "out/table.md").read_text("utf-8")

    picture = np.asarray(Image.open(tmp_path / "out/detections.png"))
    for column, expected in zip(np.hsplit(picture[30:850], 2), [{GREEN, BLUE}, {RED}]):
        assert {c for c in (GREEN, BLUE, RED) if (column == c).all(axis=2).any()} == expected


def test_what_cannot_be_compared_is_refused(add_run, data):
    first = add_run("a")
    with pytest.raises(speckdet.SpeckDetError, match="the same settings, data and seed"):
        compare([first, add_run("copy")], data)
    with pytest.raises(speckdet.SpeckDetError, match="--shape point"):
        compare([first, add_run("points", seed=1, shape="point")], data)
    marks = image_marks(open_dataset(data).split("val")[:1])
    runs = [first, add_run("leaky", seed=1, training_images=marks)]
    with pytest.raises(speckdet.SpeckDetError, match="different ground"):
        compare(runs, data)
    assert len(compare(runs, data, as_published=True)["runs"]) == 2


@pytest.mark.trains
def test_real_runs_are_grouped_by_their_records(tmp_path):
    data = as_user.small_set(tmp_path / "set")
    settings = {"a0": "train.seed=0", "a1": "train.seed=1", "b": "optimizer.lr=0.5"}
    for name, setting in settings.items():
        overrides = [*as_user.QUICK, "train.max_iter=1", setting]
        speckdet.train(data, tmp_path / name, config="dcn_yolo/lite", overrides=overrides)
    rows = compare([tmp_path / name for name in settings], data)["rows"]
    assert [(row["name"], len(row["runs"])) for row in rows] == [("a", 2), ("b", 1)]


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        ([["r/r50/seed_10", "r/r50/seed_11"], ["r/r101/0", "r/r101/1"]], ["r50", "r101"]),
        ([["r/1", "r/2"], ["r/3"]], ["1, 2", "3"]),
        ([["x-1", "x-2"], ["x-3", "x-4"]], ["x-1, x-2", "x-3, x-4"]),
        ([["ships-a", "ships-b"], ["airplanes"]], ["ships-a, ships-b", "airplanes"]),
    ],
)
def test_rows_are_named_for_what_their_runs_share(groups, names):
    scores = dict.fromkeys(("AP", "precision", "recall", "F1", "count_error", "position_error"))
    runs = [
        ScoredRun(model, {"config": {"lr": number}, "data": {}}, scores | {"shape": "point"})
        for number, group in enumerate(groups)
        for model in group
    ]
    assert [row["name"] for row in table_rows(runs)] == names


def test_names_stay_text():
    name = '=1|<b>_a_,"\n\\input{x}%&'
    rows = [{"name": name, "runs": ["a"], "mean": {"AP": -1.25}, "deviation": {"AP": None}}]
    assert markdown(rows).splitlines()[2:] == [r'| =1\|\<b\>\_a\_," \\input{x}%\& | 1 | -1.2 |']
    assert latex(rows).splitlines()[4] == (
        r'=1\textbar{}\textless{}b\textgreater{}\_a\_," '
        r"\textbackslash{}input\{x\}\%\& & 1 & $-1.2$ \\"
    )
    assert latex([rows[0] | {"name": "a---b"}]).splitlines()[4].startswith("a-{}-{}-b &")
    _, cells = csv.reader(io.StringIO(as_csv(rows)))
    assert cells == ["'" + name.replace("\n", " "), "1", "-1.25", ""]


@pytest.mark.trains
def test_each_run_is_scored_with_the_code_of_its_own_config(cli, tmp_path):
    data, runs, flags = as_user.small_set(tmp_path / "set"), [], []
    for seed, limit in enumerate((0, 1)):
        config = as_user.text(
            tmp_path / f"limit{limit}.py",
            "import specknet\nfrom speckdet.config.loading import load_config\n"
            "class Mine(specknet.SpeckNet):\n"
            f"    def __init__(self, **a): super().__init__(**a | dict(max_detections={limit}))\n"
            "globals().update(load_config('specknet/base'))\nmodel._target_ = Mine\n",
        )
        overrides = [*as_user.QUICK, f"train.seed={seed}", "model.score_threshold=0.001"]
        run = speckdet.train(data, tmp_path / f"run{limit}", config=config, overrides=overrides)
        runs.append(run.folder)
        flags += ["--config-file", config]
    result = cli("compare", *runs, "--data", data, *flags, "--threshold=0", "--json").json
    assert len(result["rows"]) == 2
    assert [run["hits"] + run["false_alarms"] for run in result["runs"].values()] == [0, 1]
    assert "2 config files for 1" in cli("compare", runs[0], "--data", data, *flags, status=1).err
