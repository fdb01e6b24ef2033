"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from gpu_check import NARROW

from speckdet.cli.arguments import _COMMANDS, parse
from speckdet.data.synthetic import CLASSES, generate_scene
from support.datasets import UTM, write_raster
from support.models import QUICK

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [*ROOT.glob("C*.md"), ROOT / "datasets/README.md", *ROOT.glob("projects/*/*/*.md")]


def examples(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S)


def write_layer(path, boxes, **fields):
    polygons = shapely.transform(
        shapely.box(*np.transpose(boxes)), lambda xy: np.column_stack(UTM @ tuple(xy.T))
    )
    columns = [np.array(values, object) for values in fields.values()]
    pyogrio.raw.write(
        path,
        shapely.to_wkb(polygons),
        columns,
        list(fields),
        geometry_type="Polygon",
        crs="EPSG:32633",
    )


def draw_in_qgis():
    pixels, boxes, classes = generate_scene(7, 400)
    write_raster(Path("airfield/scene.tif"), pixels)
    write_layer("airfield/labels.gpkg", boxes, **{"class": [CLASSES[k] for k in classes]})
    write_layer("airfield/aoi.gpkg", [[0, 0, 400, 300]])
    write_layer("districts.gpkg", [[0, 0, 400, 200], [0, 200, 400, 400]], name=["north", "south"])


def download_aitod(scenes, cli):
    for split, source in (("trainval", "train"), ("test", "test")):
        for part in ("images", "labels"):
            Path(f"few/{part}/{split}").mkdir(parents=True)
            for path in sorted((scenes / part / source).iterdir())[: 1 if split == "test" else 4]:
                shutil.copy(path, f"few/{part}/{split}")
    cli("check", "few", "--output", "datasets/aitod")
    for path in Path("datasets/aitod/annotations").iterdir():
        path.rename(path.with_stem(f"aitodv2_{path.stem}"))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) and page.stem != "benchmarks"],
    ids=lambda page: page.stem,
)
def test_examples(page, cli, runs, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DETECTRON2_DATASETS", raising=False)
    shutil.copytree(scenes, "my-data")
    write_raster(tmp_path / "scene.tif", generate_scene(999)[0])
    overrides = {"train": QUICK}
    if page.stem == "qgis":
        draw_in_qgis()
    elif page.stem == "for-researchers":
        download_aitod(scenes, cli)
        # Without trained weights, the many proposals take long.
        few_proposals = "model.proposal_generator.post_nms_topk=[50,50]"
        overrides["profile"] = [few_proposals, "model.backbone.bottom_up.depth=18"]
        overrides["train"] = [
            *QUICK,
            *NARROW["dcedet/aitodv2_r50_1x"],
            "train.max_iter=1",
            "optimizer.lr=0",
            "model.roi_heads.batch_size_per_image=16",
            few_proposals,
        ]
    elif page.stem not in ("README", "for-analysts"):
        shutil.copytree(runs("dcedet/lite"), "runs/mine")
    for language, block in examples(page):
        if saved := re.match(r"# (\w+\.py)\n", block):
            Path(saved[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "speckdet":
                # The researchers' overrides are DCEDet's own.
                is_yolo = arguments[:2] == ["train", "dcn_yolo/lite"]
                cli(*arguments, *(QUICK if is_yolo else overrides.get(arguments[0], [])))
            elif program == "python":
                monkeypatch.setattr(sys, "argv", arguments)
                with pytest.raises(SystemExit, match=r"^0$"):
                    runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")


@pytest.mark.parametrize("command", _COMMANDS)
def test_every_command_and_flag_is_in_the_manual(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out)) - {"--help"}
    page = (ROOT / "docs/commands.md").read_text()
    assert f"| `{command}" in page and not {flag for flag in flags if flag not in page}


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
