"""Which builds the environment gets, from a channel laid out as conda-forge is."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON = ROOT / ".bootstrap/bin/python"
#: The name, version, build, build number, time of upload and needs of each package.
PACKAGES = [
    ("python", "3.12.9", "h0", 0, 1, []),
    ("pip", "25.0", "h0", 0, 1, []),
    ("timm", "1.0.20", "h0", 0, 1, ["pytorch"]),
    ("pytorch", "2.10.0", "cpu_mkl_py312_103", 103, 1, []),
    ("pytorch", "2.10.0", "cuda129_mkl_py312_303", 303, 1, ["__cuda >=12"]),
    ("torchvision", "0.25.0", "cpu_py312_4", 4, 2, ["pytorch * cpu*"]),
    ("torchvision", "0.25.0", "cuda129_py312_4", 4, 1, ["pytorch * cuda*"]),
    ("detectron2", "0.6", "cpu_py312_17", 17, 2, ["pytorch * cpu*"]),
    ("detectron2", "0.6", "cuda129py312_17", 17, 1, ["pytorch * cuda*", "__cuda >=12"]),
]


@pytest.mark.skipif(not PYTHON.exists(), reason="needs the solver, which `make` installs")
@pytest.mark.parametrize(
    ("driver", "device", "expected"),
    [
        ("12.9", "auto", "cuda"),
        ("", "auto", "cpu"),
        ("12.9", "cpu", "cpu"),
        ("", "cuda", "cuda"),
        ("11.2", "auto", None),
    ],
)
def test_the_builds_follow_the_driver(driver, device, expected, tmp_path):
    keys = ("name", "version", "build", "build_number", "timestamp", "depends")
    packages = {f"{'-'.join(row[:3])}.conda": dict(zip(keys, row)) for row in PACKAGES}
    (tmp_path / "noarch").mkdir()
    (tmp_path / "noarch/repodata.json").write_text(json.dumps({"packages.conda": packages}))
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    for path in ROOT.glob("environment*.yml"):
        (tmp_path / path.name).write_text(
            path.read_text().replace("conda-forge", tmp_path.as_uri())
        )
    result = subprocess.run(
        [PYTHON, tmp_path / "tools/create_env.py", "--device", device],
        env=os.environ | {"CONDA_OVERRIDE_CUDA": driver},
        capture_output=True,
        text=True,
    )
    builds = [line.split()[2] for line in result.stdout.splitlines()[1:]]
    if expected:
        assert len(builds) == 3 and all(build.startswith(expected) for build in builds), result
    else:
        assert result.returncode == 1 and "Update the NVIDIA driver" in result.stderr
