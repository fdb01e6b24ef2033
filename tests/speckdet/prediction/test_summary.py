import csv
from itertools import pairwise

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import shapely
import shapely.affinity
from rasterio import Affine

from speckdet import SpeckDetError
from speckdet.data.formats.area_files import read_areas
from speckdet.inference.options import Options
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import predict_all
from speckdet.structures.labels import Labels
from support import as_user, drawn
from support.datasets import (
    features,
    write,
    write_raster,
)
from support.models import spot_detector, spots


def scattered(seed, size=400):
    rng = np.random.default_rng(seed)
    corners = np.mgrid[0 : size - 24 : 25, 0 : size - 24 : 25].reshape(2, -1).T
    corners = corners + rng.integers(0, 6, corners.shape)
    return np.hstack([corners, corners + rng.integers(6, 14, corners.shape)])


def cut(folder, pixels, edges, overlap=0, name="{}_{}", **options):
    for x0, x1 in pairwise(edges):
        for y0, y1 in pairwise(edges):
            part = pixels[y0 : y1 + overlap, x0 : x1 + overlap]
            write_raster(
                folder / f"{name.format(x0, y0)}.tif",
                part,
                transform=drawn.METRE @ Affine.translation(x0, y0),
                **options,
            )


def run(folder, aoi=None, **outputs):
    outputs = Outputs(folder / "out", **outputs)
    areas = read_areas(aoi) if aoi else []
    return predict_all(spot_detector(), [folder / "in"], outputs, Options(), areas)


def table(folder):
    return list(
        csv.DictReader((folder / "out/summary/counts.csv").read_text("utf-8-sig").splitlines())
    )


@pytest.mark.parametrize(("seed", "overlap"), [(0, 0), (1, 3), (2, 60)])
def test_tiles_merge_to_the_whole_images_objects(seed, overlap, tmp_path):
    boxes = scattered(seed)
    cut(tmp_path / "in", spots(boxes, 400, 400), [0, 131, 257, 400], overlap)
    result = run(tmp_path, formats=["gpkg"])
    assert result.counts == {"spot": len(boxes)} and sum(
        int(row["total"]) for row in table(tmp_path)
    ) > len(boxes)
    found = shapely.bounds(
        shapely.from_wkb(pyogrio.raw.read(tmp_path / "out/summary/merged.gpkg")[2])
    )
    in_pixels = Labels(found).transform([[1, 0, -500000], [0, -1, 4000000]]).boxes.round(2)
    assert sorted(in_pixels.tolist()) == sorted(boxes.tolist())


def test_scenes_in_two_systems_merge(tmp_path):
    boxes = scattered(0)
    pixels = spots(boxes, 400, 400)
    write_raster(tmp_path / "in/west.tif", pixels[:, :260], transform=drawn.METRE)
    place = drawn.METRE @ Affine.translation(140, 0)
    bounds = rasterio.transform.array_bounds(400, 260, place)
    transform, width, height = rasterio.warp.calculate_default_transform(
        32633, 32634, 260, 400, *bounds
    )
    warped = np.zeros((3, height, width), np.uint8)
    rasterio.warp.reproject(
        pixels[:, 140:].transpose(2, 0, 1), warped, place, None, None, 32633, None, transform, 32634
    )
    write_raster(
        tmp_path / "in/east.tif", warped.transpose(1, 2, 0), "EPSG:32634", transform, nodata=0
    )
    assert run(tmp_path, formats=["gpkg", "csv", "json", "coco"]).counts == {"spot": len(boxes)}


def test_counts_by_area_and_after_a_second_run(tmp_path):
    boxes = Labels(scattered(0))
    cut(tmp_path / "in", spots(boxes.boxes.astype(int), 400, 400), [0, 200, 400], 50)
    areas = {
        "=north": (0, 0, 400, 148),
        "corner": (298, 298, 400, 400),
        "elsewhere": (900, 900, 950, 950),
    }
    on_ground = (
        Labels(list(areas.values())).transform(np.reshape(drawn.METRE[:6], (2, 3))).boxes.tolist()
    )
    aoi = write(tmp_path / "areas.geojson", features([{"name": name} for name in areas], on_ground))
    north, corner, _ = (len(boxes.centred_in(shapely.box(*box))) for box in areas.values())
    for again in (False, True):
        result = run(tmp_path, aoi, skip_finished=again)
        assert result.counts == {"spot": north + corner} and {
            image["skipped"] for image in result.images
        } == {again}
        rows = {row["name"]: row["spot"] for row in table(tmp_path) if row["kind"] == "area"}
        assert rows == {"'=north": str(north), "corner": str(corner), "elsewhere": ""}


def test_a_summary_that_was_edited_is_the_users(tmp_path):
    cut(tmp_path / "in", spots([], 64, 64), [0, 32, 64])
    run(tmp_path)
    mine = write(tmp_path / "out/summary/counts.csv", "checked")
    with pytest.raises(SpeckDetError, match="won't be replaced"):
        run(tmp_path)
    assert mine.read_text() == "checked"


def test_an_area_has_its_own_name_and_says_how_much_of_it_was_seen(tmp_path):
    cut(tmp_path / "in", spots([], 100, 100), [0, 50, 100])
    boxes = [(500000, 3999900, 500050, 4000000), (500075, 3999900, 500175, 4000000)]
    zones = [{"objectid": 1, "ZONE": "West"}, {"objectid": 2, "ZONE": "East"}]
    run(tmp_path, write(tmp_path / "zones.geojson", features(zones, boxes)))
    seen = {row["name"]: row["percent_seen"] for row in table(tmp_path) if row["kind"] == "area"}
    assert seen == {"West": "100", "East": "25"}


def test_what_was_made_of_an_earlier_result_does_not_outlive_it(tmp_path):
    cut(tmp_path / "in", spots([(10, 10, 20, 20)], 100, 100), [0, 50, 100])
    run(tmp_path, formats=["csv", "gpkg"])
    mine, scene = write(tmp_path / "out/0_0.csv", "edited"), tmp_path / "in/0_50.tif"
    predict_all(spot_detector(), [scene], Outputs(tmp_path / "out"), Options())
    assert (tmp_path / "out/0_50.gpkg").exists() and table(tmp_path)
    write_raster(scene, spots([(5, 5, 9, 9)], 50, 50), transform=drawn.METRE)
    predict_all(spot_detector(), [scene], Outputs(tmp_path / "out"), Options())
    assert not [*tmp_path.glob("out/0_50.gpkg"), *tmp_path.glob("out/summary/[cm]*")]
    assert mine.read_text() == "edited"


def test_nothing_to_search_is_not_nothing_found(tmp_path):
    write_raster(tmp_path / "in/a.tif", np.zeros((64, 64, 3), np.uint8), nodata=0)
    result = run(tmp_path)
    assert result.images[0]["notes"] == ["all of it is nodata, so nothing was searched"]
    assert result.counts is None


def test_a_visit_that_shows_nothing_has_no_count_beside_one_that_has_no_objects(cli, tmp_path):
    for name, value in (("blank", 0), ("empty", 90)):
        as_user.geotiff(
            tmp_path / f"in/{name}.tif", np.full((64, 64, 3), value, np.uint8), nodata=0
        )
    command = ["predict", "airplanes", tmp_path / "in", "--output", tmp_path / "out"]
    command += ["--visits", "each", "--format", "html", "--format", "density"]
    visits = cli(*command, "--json").json["visits"]
    assert [visit["counts"] for visit in visits] == [None, {"airplane": 0}]
    assert cli(*command).out.count("not seen") == 1
    with (tmp_path / "out/summary/counts.csv").open(encoding="utf-8-sig") as file:
        assert [row["total"] for row in csv.DictReader(file)] == ["", "0", "", "0"]


@pytest.mark.parametrize(
    ("value", "left", "is_counted"), [(0, 0, False), (90, 500, False), (90, 0, True)]
)
def test_no_count_is_printed_for_ground_that_was_not_seen(value, left, is_counted, cli, tmp_path):
    pixels = np.full((64, 64, 3), value, np.uint8)
    scene = as_user.geotiff(tmp_path / "a.tif", pixels, nodata=0)
    as_user.areas(tmp_path / "aoi.geojson", field=(left, 0, left + 50, 50))
    flags = ["--aoi", tmp_path / "aoi.geojson", "--output", tmp_path / "map", "--skip-existing"]
    for _ in ("anew", "skipped"):
        printed = cli("predict", "airplanes", scene, *flags).out
        assert ("detections" in printed, "no count" in printed) == (is_counted, not is_counted)


@pytest.mark.parametrize(("left", "seen"), [(210, 0), (140, 25)], ids=["wholly", "mostly"])
@pytest.mark.parametrize("skipped", [False, True])
def test_nodata_is_not_seen(left, seen, skipped, tmp_path):
    pixels = spots(scattered(0), 400, 400)
    pixels[:, 200:] = 0
    as_user.geotiff(tmp_path / "in/scene.tif", pixels, nodata=0)
    aoi = as_user.areas(tmp_path / "aoi.geojson", west=(0, 0, 130, 400), east=(left, 0, 380, 400))
    for _ in range(1 + skipped):
        run(tmp_path, aoi, skip_finished=True, preview=False)
    rows = {row["name"]: row for row in table(tmp_path)}
    assert [rows[name]["percent_seen"] for name in ("west", "east")] == ["100", str(seen)]
    assert (rows["east"]["total"] == "") == (seen == 0)


@pytest.mark.parametrize("angle", [7, 30, 45, 71])
def test_a_zone_that_was_cut_out_of_the_imagery_has_no_count(angle, tmp_path):
    zone = shapely.affinity.rotate(shapely.box(60.3, 70.6, 190, 150), angle)
    pixels = np.full((256, 256, 3), 90, np.uint8)
    pixels[rasterio.features.rasterize([zone], (256, 256)) > 0] = 0
    as_user.geotiff(tmp_path / "in/scene.tif", pixels, nodata=0)
    rings = [zone.exterior.coords, shapely.box(5, 5, 6.5, 200).exterior.coords]
    names = [{"name": "cut"}, {"name": "narrow"}]

    alone = run(tmp_path, as_user.outlines(tmp_path / "cut.geojson", rings[:1], names))
    assert alone.counts is None
    assert alone.images[0]["notes"] == [
        "all of its part of the area of interest is nodata, so nothing was searched"
    ]

    run(tmp_path, as_user.outlines(tmp_path / "both.geojson", rings, names))
    rows = {row["name"]: row for row in table(tmp_path)}
    assert [rows[name]["total"] for name in ("cut", "narrow")] == ["", "0"]


def test_a_users_copy_of_the_density_is_in_nobodys_way(tmp_path):
    cut(tmp_path / "in", spots([], 64, 64), [0, 64])
    mine = write(tmp_path / "out/summary/density_clipped.tif", "mine")
    run(tmp_path, formats=["density"])
    assert mine.read_text() == "mine" and mine.with_name("density.tif").exists()


def test_each_kind_of_note_or_failure_has_three_examples(tmp_path, caplog):
    for number, name in enumerate("vwxyz"):
        as_user.picture(tmp_path / f"in/photo{number}.png", spots([], 32, 32))
        write(tmp_path / f"in/broken_{name}.tif", "no image")
    with caplog.at_level("INFO", "speckdet"):
        images = run(tmp_path).images
    (note,) = [line for line in caplog.messages if "not on a map" in line]
    assert "photo2.png and 2 more" in note
    assert sum("broken_" in line for line in caplog.messages) == 3
    assert "2 more inputs failed" in caplog.text
    assert sum("error" in image for image in images) == 5


def test_no_summary_lists_an_image_that_has_left_the_folder(tmp_path):
    paths = [as_user.picture(tmp_path / f"in/{name}.png", spots([], 32, 32)) for name in "xy"]
    run(tmp_path)
    assert len(table(tmp_path)) == 2
    paths[1].unlink()
    run(tmp_path, skip_finished=True)
    assert not (tmp_path / "out/summary/counts.csv").exists()
