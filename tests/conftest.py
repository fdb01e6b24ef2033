import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from detectron2.utils.events import EventStorage
from hypothesis import HealthCheck, settings

from speckdet.cli.main import main
from speckdet.data.synthetic import write_scenes
from speckdet.training.run import train
from support.models import PRESETS, quick_config

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": 60, "val": 6, "test": 6}, size=128)
    return folder


@pytest.fixture(scope="session")
def runs(scenes, tmp_path_factory):
    """The folder of a preset's run on the generated scenes, long enough to detect most objects."""
    folders = {}

    def get(preset):
        if preset not in folders:
            folder = tmp_path_factory.mktemp("runs") / "run"
            length = ["train.max_iter=250", "train.validations=2", "dataloader.batch_size=6"]
            train(quick_config(preset, scenes, folder, *length))
            folders[preset] = folder
        return folders[preset]

    return get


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
