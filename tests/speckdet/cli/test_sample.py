import csv

import numpy as np
from PIL import Image

from speckdet.data.airfield import draw_airfield


def test_the_sample_shows_what_it_says_and_leaves_misses_to_correct(cli, tmp_path):
    made = cli("sample", "--output", tmp_path / "sample", "--json").json
    flags = ["--aoi", made["districts"], "--output", tmp_path / "map", "--json"]
    found = cli("predict", "airplanes", made["scene"], *flags).json["counts"]["airplane"]
    assert 0.85 * made["counts"]["airplane"] < found < made["counts"]["airplane"]
    with (tmp_path / "map/summary/counts.csv").open(encoding="utf-8-sig") as file:
        zones = [row for row in csv.DictReader(file) if row["kind"] == "area"]
    assert [zone["name"] for zone in zones] == ["north", "south"]
    assert sum(int(zone["total"]) for zone in zones) == found

    airfield = draw_airfield()
    assert np.array_equal(Image.open(made["scene"]), airfield.pixels)
    x, y = ((airfield.tanks[:, :2] + airfield.tanks[:, 2:]) / 2).astype(int).T
    assert len(x) == made["counts"]["tank"] and airfield.pixels[y, x].min() > 145


def test_it_replaces_only_its_own_files(cli, tmp_path):
    cli("sample", "--output", tmp_path)
    cli("sample", "--output", tmp_path)
    (tmp_path / "airfield.tif").write_text("mine")
    assert "won't be replaced" in cli("sample", "--output", tmp_path, status=1).err
    assert (tmp_path / "airfield.tif").read_text() == "mine"
