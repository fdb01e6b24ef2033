"""Zones, density, sizes in metres, and the record of what made each file."""

import csv
import json

import numpy as np
import pyogrio
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio import Affine

import speckdet
from speckdet.data.opening import open_dataset
from speckdet.prediction.formats import OUTPUT_FORMATS
from support import as_user
from support.datasets import write_raster
from support.models import spot_detector, spots

BOXES = [(x, y, x + 10, y + 4) for y in range(8, 200, 40) for x in range(5, 200, 30)]
IMAGE = spots(BOXES, 200, 200)


def test_each_object_has_its_zone_and_each_zone_its_count_and_density(tmp_path):
    scene = as_user.geotiff(tmp_path / "a.tif", IMAGE)
    # A column of objects is centred on the very border between the first two.
    zones = {"west": (0, 0, 70, 200), "east": (70, 0, 330, 200), "top": (0, 0, 20, 20)}
    aoi = as_user.areas(tmp_path / "aoi.geojson", **zones, far=(900, 0, 950, 50))
    detector = spot_detector(classes=["Name"])
    rows = speckdet.predict(detector, scene, tmp_path, aoi=aoi, formats=["csv"]).zones
    assert [(row["name"], row["total"], row["percent_seen"]) for row in rows] == [
        ("west", 15, 100),
        ("east", 20, 50),
        ("top", 1, 100),
        ("far", None, 0),
    ]
    assert rows[1]["per_hectare"] == pytest.approx(20 / (130 * 200 * 1.2**2 / 10_000), rel=0.002)
    meta, _, outlines, columns = pyogrio.raw.read(tmp_path / "summary/zones.gpkg")
    layer = dict(zip(meta["fields"], columns))
    np.testing.assert_equal(layer["class_Name"], [15, 20, 1, np.nan])
    assert layer["per_hectare"][1] == rows[1]["per_hectare"] and meta["crs"] == as_user.CRS
    assert shapely.from_wkb(outlines[0]).area == pytest.approx(70 * 200 * 1.2**2)
    for name in ("a.csv", "summary/merged.csv"):
        objects = list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        expected = ["west; top", *["west"] * 14, *["east"] * 20]
        assert sorted(row["zone"] for row in objects) == sorted(expected)
        sizes = [[float(row["length_m"]), float(row["width_m"])] for row in objects]
        np.testing.assert_allclose(sizes, [[12, 4.8]] * len(BOXES), rtol=0.001)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine(1.2, 0, 500_000, 0, -1.2, 5e6)),
        ("EPSG:3857", Affine(2, 0, 1e6, 0, -2, 8.4e6)),
        ("EPSG:2227", Affine(3, 0, 6e6, 0, -3, 2.1e6)),
        ("EPSG:4326", Affine(2e-5, 0, 179.999, 0, -1e-5, 60)),
    ],
    ids=["UTM", "Web Mercator", "feet", "across 180"],
)
def test_density_is_per_hectare_on_the_ground(crs, transform, tmp_path):
    pixels = np.pad(IMAGE, [(0, 0), (0, 400), (0, 0)], constant_values=20)
    pixels[:, 300:500] = 0
    scene = write_raster(tmp_path / "a.tif", pixels, crs, transform, nodata=0)
    speckdet.predict(spot_detector(), scene, tmp_path, formats=["density"], preview=False)
    with rasterio.open(tmp_path / "summary/density.tif") as file:
        density = file.read(1, masked=True)
        corners = np.transpose([file.transform @ xy for xy in [(0, 0), (1, 0), (1, 1), (0, 1)]])
        lonlat = pyproj.Transformer.from_crs(file.crs, 4326, always_xy=True).transform(*corners)
        to_grid = pyproj.Transformer.from_crs(crs, file.crs, always_xy=True).transform
        places = [file.index(*to_grid(*transform @ (x, 100))) for x in (100, 400, 570)]
    cell = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*lonlat)[0]) / 10_000
    assert density.sum() * cell == pytest.approx(len(BOXES), rel=0.003)
    crowded, unseen, empty = (density[place] for place in places)
    assert crowded > 0 and unseen is np.ma.masked and empty == 0


def test_each_visit_has_its_density_with_a_band_for_each_class(tmp_path):
    as_user.geotiff(tmp_path / "in/after.tif", spots([], 200, 200))
    as_user.geotiff(tmp_path / "in/before.tif", IMAGE)
    detector = spot_detector(classes=["spot", "dot"], thresholds=[0.5, 0.6])
    speckdet.predict(detector, tmp_path / "in", tmp_path, formats=["density"])
    for name, count in (("1-after", 0), ("2-before", len(BOXES))):
        with rasterio.open(tmp_path / f"summary/density-{name}.tif") as file:
            counts = file.read().sum(axis=(1, 2)) * file.res[0] ** 2 / 10_000
            assert dict(zip(file.descriptions, counts)) == {"total": count, "spot": count, "dot": 0}
            assert file.tags()["threshold"] == "spot: 0.5; dot: 0.6"


def test_every_output_records_the_model_its_threshold_and_the_version(airplanes, tmp_path):
    scene = as_user.geotiff(tmp_path / "a.tif", as_user.apron(as_user.grid(160), 160))
    aoi = as_user.areas(tmp_path / "aoi.geojson", all=(0, 0, 160, 160))
    output = tmp_path / "out"
    speckdet.predict(
        airplanes, scene, output, formats=list(OUTPUT_FORMATS), aoi=aoi, threshold=0.37
    )
    paths = [*output.glob("[!.]*.*"), *output.glob("summary/[!.]*")]
    assert len(paths) == 15
    for path in paths:
        if path.suffix == ".gpkg":
            text = json.dumps(pyogrio.read_info(path)["layer_metadata"])
        elif path.suffix == ".jpg":
            text = Image.open(path).info["comment"].decode()
        else:
            text = path.read_bytes().decode(errors="replace")
        assert all(fact in text for fact in ("airplanes", "0.37", speckdet.__version__)), path.name


def test_a_result_with_zones_and_sizes_is_still_read_as_labels(tmp_path):
    scene = as_user.geotiff(tmp_path / "data/a.tif", IMAGE)
    aoi = as_user.areas(tmp_path / "aoi.geojson", west=(0, 0, 80, 200), east=(80, 0, 200, 200))
    speckdet.predict(spot_detector(), scene, tmp_path / "out", aoi=aoi, formats=["gpkg"])
    (tmp_path / "out/a.gpkg").rename(scene.with_suffix(".gpkg"))
    dataset = open_dataset(scene.parent)
    ((sample,),) = dataset.splits.values()
    assert dataset.classes == ["spot"]
    np.testing.assert_allclose(sample.labels.boxes, BOXES, atol=0.01)


@pytest.mark.parametrize("kind", ["unreadable", "nodata", "elsewhere"])
def test_a_run_that_sees_nothing_still_says_so_in_every_format(kind, tmp_path):
    scene = as_user.geotiff(tmp_path / "a.tif", IMAGE * (kind != "nodata"), nodata=0)
    if kind == "unreadable":
        scene.write_text("no image")
    left = 900 if kind == "elsewhere" else 0
    aoi = as_user.areas(tmp_path / "aoi.geojson", field=(left, 0, left + 50, 50))
    formats = list(OUTPUT_FORMATS)
    (row,) = speckdet.predict(spot_detector(), scene, tmp_path, aoi=aoi, formats=formats).zones
    assert (row["total"], row["percent_seen"]) == (None, 0)
    assert ">0 %<" in (tmp_path / "summary/map.html").read_text(encoding="utf-8")
