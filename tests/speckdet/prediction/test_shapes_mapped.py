"""Points and oriented boxes through tiles and seams, into every format."""

import csv
import json
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from rasterio import Affine

import speckdet
from support.datasets import UTM, write_raster
from support.models import spot_detector
from support.turned import BrightBars, bars, scattered_bars

KINDS = ["oriented", "point"]
ROWS = scattered_bars(0, 300, 29)[:99]


def bar_detector(kind):
    return speckdet.Detector(
        BrightBars(kind), replace(spot_detector(largest_side=24).info, shape=kind)
    )


def properties(path, key):
    return [feature["properties"][key] for feature in json.loads(path.read_text())["features"]]


@pytest.mark.parametrize("kind", KINDS)
def test_tiles_change_nothing(kind):
    detector, image = bar_detector(kind), bars(ROWS, 320, 320)
    whole, tiled = (
        sorted(detector(image, tile=tile).geometry.round(6).tolist()) for tile in (None, 128)
    )
    assert len(whole) == len(ROWS)
    np.testing.assert_allclose(tiled, whole)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("overlap", [0, 40])
def test_an_object_in_two_scenes_stands_once(kind, overlap, tmp_path):
    rows = [[100, y, 20, 6, 20] for y in range(20, 200, 30)] + [[30, 30, 20, 6, 70]]
    image = bars(rows, 200, 200)
    write_raster(tmp_path / "in/a.tif", image[:, : 100 + overlap])
    write_raster(tmp_path / "in/b.tif", image[:, 100:], transform=UTM @ Affine.translation(100, 0))
    for skip in (False, True):
        result = speckdet.predict(
            bar_detector(kind), tmp_path / "in", tmp_path / "out", skip_existing=skip
        )
        assert result.counts == {"spot": len(rows)}
    if kind == "oriented":
        lengths = properties(tmp_path / "out/summary/merged.geojson", "length_m")
        assert lengths == pytest.approx([10] * len(rows), abs=1.5)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (32633, UTM),
        (32633, Affine(0.5, 0, 500_000, 0, 0.5, 4_000_000)),
        (32633, UTM @ Affine.rotation(25)),
        (32633, Affine(0.5, 0, 780_000, 0, -0.5, 7_000_000)),
        (3857, Affine(1, 0, 1e6, 0, -1, 8.4e6)),
        (4326, Affine(1e-5, 0, 179.9995, 0, -5e-6, 60)),
        (4326, Affine(1e-5, 0, 10, 0, -1e-5, 60)),
    ],
    ids=[
        "north up",
        "south up",
        "turned",
        "grid north is not north",
        "Web Mercator",
        "across 180",
        "narrow pixels",
    ],
)
def test_length_width_and_heading_are_those_on_the_ground(crs, transform, tmp_path):
    scene = write_raster(
        tmp_path / "a.tif", bars([[50, 40, 22, 6, 35]], 100, 90), f"EPSG:{crs}", transform
    )
    found = bar_detector("oriented")(scene, resample=False)
    (feature,) = found.__geo_interface__["features"]
    to_lonlat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    corners = np.array([to_lonlat.transform(*transform @ tuple(xy)) for xy in found.corners[0]])
    corners[:, 0] %= 360
    stern, bow = corners[[0, 3]].mean(axis=0), corners[[1, 2]].mean(axis=0)
    area = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*corners.T)[0])
    heading, _, length = pyproj.Geod(ellps="WGS84").inv(*stern, *bow)
    width = area / length
    own = feature["properties"]
    assert [own["heading"], own["length_m"], own["width_m"]] == pytest.approx(
        [heading % 180, length, width], abs=0.02
    )
    if feature["geometry"]["type"] == "Polygon":
        ring = np.array(feature["geometry"]["coordinates"][0])
        sides = pyproj.Geod(ellps="WGS84").line_lengths(*ring.T)
        assert sorted(sides) == pytest.approx([width, width, length, length], abs=0.03)
    if transform is UTM:
        assert own["heading"] == pytest.approx(55, abs=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [0, 3])
def test_every_format(kind, count, tmp_path):
    scene = write_raster(tmp_path / "a.tif", bars(ROWS[:count], 128, 128))
    speckdet.predict(bar_detector(kind), scene, tmp_path, formats=["gpkg", "csv", "coco", "json"])
    meta, _, shapes, _ = pyogrio.raw.read(tmp_path / "a.gpkg")
    assert meta["geometry_type"] == {"point": "Point", "oriented": "Polygon"}[kind]
    assert ("heading" in meta["fields"]) == (kind == "oriented")
    centres = shapely.get_coordinates(shapely.centroid(shapely.from_wkb(shapes)))
    in_pixels = np.column_stack(~UTM @ tuple(centres.T))
    np.testing.assert_allclose(
        sorted(in_pixels.tolist(), key=lambda p: p[1]), ROWS[:count, :2].tolist(), atol=0.3
    )
    table = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert {"x", "y", "longitude"} <= set(table.fieldnames)
    np.testing.assert_allclose(
        np.reshape([[float(r["x"]), float(r["y"])] for r in table], (-1, 2)), in_pixels, atol=0.01
    )
    key, other = {"point": ("point", "keypoints"), "oriented": ("rotated_box", "segmentation")}[
        kind
    ]
    assert len(properties(tmp_path / "a.geojson", key)) == count
    assert len([row[other] for row in json.loads((tmp_path / "a.coco.json").read_text())]) == count
    assert (
        len([row[key] for row in json.loads((tmp_path / "a.json").read_text())["detections"]])
        == count
    )
