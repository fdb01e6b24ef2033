"""The wheel has everything that a command needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.models import QUICK

ROOT = Path(__file__).parents[1]


@pytest.mark.trains
def test_training_and_predicting_from_an_installed_wheel(scenes, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "projects", source / "projects", ignore=shutil.ignore_patterns("*.egg-info")
    )
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source],
        check=True,
    )
    shutil.rmtree(source)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            check=True,
            capture_output=True,
            text=True,
        )

    listed = run(
        "-c", "from speckdet.config.packaged import *; print(*packaged_configs().values())"
    ).stdout.split()
    assert all(path.startswith(str(site)) for path in listed)
    assert len(listed) == len(
        [
            path
            for path in ROOT.glob("projects/*/configs/**/*.py")
            if not {"common", "speckdet"} & set(path.relative_to(ROOT).parts)
        ]
    )
    result = run(
        site / "bin/speckdet", "train", "dcedet/lite", "--data", scenes, "--output", "run", *QUICK
    )
    assert (tmp_path / "run/report.html").exists()
    assert "Traceback" not in result.stderr and "Warning" not in result.stderr

    run(site / "bin/speckdet", "sample")
    run(site / "bin/speckdet", "predict", "airplanes", "sample/airfield.tif", "--output", "map")
    assert (tmp_path / "map/airfield.geojson").exists()
    assert (site / "specknet/start.safetensors").exists()
    for folder in ("shipped", "review/page", "prediction/web_map/page"):
        assert {path.name for path in (site / "speckdet" / folder).iterdir()} == {
            path.name for path in (ROOT / "projects/speckdet" / folder).iterdir()
        }
