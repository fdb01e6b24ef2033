"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speckdet.data.synthetic import generate_scene
from support.datasets import write_raster
from support.models import QUICK

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "datasets/README.md", *ROOT.glob("projects/*/*/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem not in ("architecture", "benchmarks", "papers")],
    ids=lambda page: page.stem,
)
def test_examples(page, cli, runs, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "my-data")
    write_raster(tmp_path / "scene.tif", generate_scene(999)[0])
    if page.stem != "README":
        shutil.copytree(runs("dcedet/lite"), "runs/mine")
    commands = [
        shlex.split(line, comments=True)
        for block in blocks(page, "sh")
        for line in block.splitlines()
    ]
    assert commands or blocks(page, "python")
    for program, *arguments in commands:
        if program == "speckdet":
            cli(*arguments, *QUICK * (arguments[0] == "train"))
        elif program == "python":
            subprocess.run([sys.executable, ROOT / arguments[0], *arguments[1:]], check=True)
    for block in blocks(page, "python"):
        exec(block, {})


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target in re.findall(r"\]\((?!https:)(.*?)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], target
