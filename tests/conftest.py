import gc
import json
import os
import runpy
import shutil
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from detectron2.utils.events import EventStorage
from filelock import FileLock
from hypothesis import HealthCheck, settings

from speckdet import Detector
from speckdet.cli.main import main
from speckdet.data.synthetic import write_scenes
from speckdet.training.run import train_config
from speckdet.training.trainer import Trainer
from support.models import PRESETS, quick_config
from support.server import serving
from support.stock import as_coco

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "runs" in item.fixturenames:
            item.add_marker("trains")
        if {"browser", "real_data"} & set(item.fixturenames):
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Else each full collection walks all of torch and every test again.


@pytest.fixture(autouse=True)
def only_marked_tests_train(request, monkeypatch):
    if not request.node.get_closest_marker("trains"):
        message = "mark this test `trains`, so that `make quick` leaves it out"
        monkeypatch.setattr(Trainer, "run_step", lambda _: pytest.fail(message))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.manual_seed(0)


@pytest.fixture
def storage():
    with EventStorage() as events:
        yield events


@pytest.fixture
def cli(capsys):
    """Runs `speckdet` in this process, where an error that isn't turned into a message fails."""

    def run(*arguments, status=0):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        assert "Traceback" not in err
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if out.startswith("{") else None
        )

    return run


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """A folder that the first process to need it fills, and that all then share."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def get(name, fill):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / f"{name}.done").exists():
                fill(shared / name)
                (shared / f"{name}.done").touch()
        return shared / name

    return get


@pytest.fixture(scope="session")
def scenes(made_once):
    counts = {"train": 60, "val": 6, "test": 6}
    return made_once("scenes", lambda folder: write_scenes(folder, counts, size=128))


@pytest.fixture(scope="session")
def few_scenes(made_once):
    """For runs that need not learn anything. `runs` has trained on all of them."""
    counts = {"train": 6, "val": 2}
    return made_once("few-scenes", lambda folder: write_scenes(folder, counts, size=128))


@pytest.fixture(scope="session")
def coco(few_scenes, made_once):
    return made_once("few-coco", partial(as_coco, few_scenes))


@pytest.fixture
def train_net(capsys, monkeypatch):
    """Runs tools/train_net.py in this process."""

    def run(config, *arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["", f"--config-file={config}", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(
                str(Path(__file__).parents[1] / "tools/train_net.py"), run_name="__main__"
            )
        assert stop.value.code == status, capsys.readouterr().err
        return capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def runs(scenes, made_once):
    """The folder of a preset's run on the generated scenes, long enough to detect most objects."""

    def train(preset, folder):
        steps = 140 if preset == "dcedet/lite" else 250  # Its steps are slow, and it needs fewer.
        length = [f"train.max_iter={steps}", "train.validations=2", "dataloader.batch_size=6"]
        train_config(quick_config(preset, scenes, folder, *length))

    return lambda preset: made_once(preset.replace("/", "-"), partial(train, preset))


@pytest.fixture(params=PRESETS)
def trained(request, runs):
    return runs(request.param)


@pytest.fixture
def real_data():
    def find(name):
        path = Path(os.environ.get("DETECTRON2_DATASETS", "datasets")) / name
        if not path.exists():
            pytest.skip(f"{name} is not under DETECTRON2_DATASETS")
        return path

    return find


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(tmp_path / "served") as running:
        yield running


@pytest.fixture(scope="session")
def airplanes():
    return Detector.load("airplanes", "cpu")


@pytest.fixture(scope="session")
def ships():
    return Detector.load("sentinel2-ships", "cpu")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ["chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium on the PATH")
    quiet = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in quiet]
        yield playwright.chromium.launch(executable_path=program, args=flags)
