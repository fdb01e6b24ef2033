import csv
import json
from collections import Counter

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely
from rasterio import Affine

from speckdet import Detector, SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.data.synthetic import generate_scene
from speckdet.imagery.io import handles
from speckdet.inference.options import Options
from speckdet.prediction.formats import OUTPUT_FORMATS, geojson
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import predict_all
from support import drawn
from support.datasets import SCENES, contents, write, write_image, write_raster, write_vector
from support.forked import printed_by_two_ranks
from support.models import spot_detector, spots

BOXES = [(3, 5, 9, 14), (150, 70, 163, 77)]
IMAGE = spots(BOXES, 200, 100)
PLACES = {
    "utm": ("EPSG:32733", Affine(0.3, 0, 412_345.6, 0, -0.3, 7_654_321.9)),
    "mercator": ("EPSG:3857", Affine(0.6, 0, -13_627_665, 0, -0.6, 4_547_675)),
    "geographic": ("EPSG:4326", Affine(2e-6, 0, 151.2, 0, -1e-6, -33.8)),
    "rotated": ("EPSG:32618", Affine(0.4, 0.3, 583_000, 0.3, -0.4, 4_507_000)),
    "south up": ("EPSG:3035", Affine(1, 0, 4_321_000, 0, 1, 3_210_000)),
}


COUNTING_TILES = """
import os, pathlib
from speckdet.cli.main import main
from speckdet.inference import pipeline
log = open(pathlib.Path(__file__).with_name("tiles" + os.environ["RANK"]), "w", buffering=1)
read = pipeline.read_tile
pipeline.read_tile = lambda tile: print(tile.view.scene.path.name, file=log) or read(tile)
main()
"""


def run(inputs, folder, detector=None, **outputs):
    return predict_all(
        detector or spot_detector(), inputs, Outputs(folder, **outputs), Options(tile=128)
    ).images


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("suffix", ["geojson", "gpkg"])
def test_boxes_land_on_the_ground(place, suffix, tmp_path):
    crs, transform = PLACES[place]
    run(
        [write_raster(tmp_path / "a.tif", IMAGE, crs, transform)],
        tmp_path / "out",
        formats=["gpkg"],
    )
    meta, _, geometry, _ = pyogrio.raw.read(tmp_path / f"out/a.{suffix}")
    assert meta["crs"] == ("EPSG:4326" if suffix == "geojson" else crs)
    back = pyproj.Transformer.from_crs(meta["crs"], crs, always_xy=True).transform
    to_pixels = np.linalg.inv(np.reshape(transform, (3, 3)))
    for shape, (x0, y0, x1, y1) in zip(shapely.from_wkb(geometry), BOXES, strict=True):
        corners = (to_pixels @ [*back(*np.array(shape.exterior.coords[:4]).T), np.ones(4)])[:2].T
        np.testing.assert_allclose(
            sorted(corners.round(2).tolist()), [[x0, y0], [x0, y1], [x1, y0], [x1, y1]], atol=0.001
        )
        assert suffix == "gpkg" or shape.exterior.is_ccw


def test_geojson_has_class_score_and_box_and_is_cut_at_the_antimeridian(tmp_path):
    run(
        [
            write_raster(
                tmp_path / "a.tif", IMAGE, "EPSG:4326", Affine(1e-5, 0, 180 - 6e-5, 0, -1e-5, 0)
            )
        ],
        tmp_path,
    )
    document = json.loads((tmp_path / "a.geojson").read_text())
    cut, beyond = document["features"]
    assert "crs" not in document and document["counts"] == {"spot": 2}
    assert cut["properties"] == {
        "class": "spot",
        "score": 0.9,
        "box": [3, 5, 9, 14],
        "length_m": pytest.approx(9 * 1.1057, abs=0.01),
        "width_m": pytest.approx(6 * 1.1132, abs=0.01),
    }
    parts = shapely.get_parts(shapely.geometry.shape(cut["geometry"]))
    assert [part.area for part in parts] == pytest.approx([27e-10, 27e-10], abs=1e-13)
    assert -180 < beyond["geometry"]["coordinates"][0][0][0] < -179.99


def test_no_detections_in_every_format(tmp_path):
    run(
        [write_raster(tmp_path / "a.tif", spots([], 40, 40))],
        tmp_path / "out",
        formats=list(OUTPUT_FORMATS),
    )
    assert [
        len(pyogrio.raw.read(tmp_path / f"out/a.{suffix}")[2]) for suffix in ("geojson", "gpkg")
    ] == [0, 0]
    assert json.loads((tmp_path / "out/a.coco.json").read_text()) == []
    assert len((tmp_path / "out/a.csv").read_text().splitlines()) == 1


def test_a_class_name_is_never_a_formula(tmp_path):
    run(
        [write_raster(tmp_path / "a.tif", IMAGE)],
        tmp_path,
        spot_detector(classes=['=SUM(1,"ü")']),
        formats=["csv"],
    )
    first, _ = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert first["class"] == '\'=SUM(1,"ü")'
    expected = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(
        500_003, 4e6 - 4.75
    )
    assert (float(first["longitude"]), float(first["latitude"])) == pytest.approx(
        expected, abs=1e-9
    )


def test_nothing_is_overwritten(tmp_path):
    paths = [
        write_image(tmp_path / name, IMAGE) for name in ("x/a.png", "x/a.tif", "y/a.png", "y/b.png")
    ]
    labels = write(tmp_path / "out/b.json", "the user's own")
    entries = run(paths[:2], tmp_path / "out") + run([tmp_path / "y"], tmp_path / "out")
    names = [entry["files"][0] for entry in entries]
    assert names[0] == "a.json" and len({*names, "b.json"}) == 5
    assert labels.read_text() == "the user's own"
    assert [entry["files"][0] for entry in run(paths, tmp_path / "out")] == names


def test_a_second_run_skips_only_what_is_finished(tmp_path):
    paths = [write_image(tmp_path / f"{name}.png", IMAGE) for name in "abc"]
    run(paths, tmp_path / "out")
    write_image(paths[1], IMAGE[:50])
    (tmp_path / "out/c.json").unlink()
    entries = run(paths, tmp_path / "out", skip_finished=True)
    assert [(entry["skipped"], entry["counts"]["spot"]) for entry in entries] == [
        (True, 2),
        (False, 1),
        (False, 2),
    ]
    assert not run(paths, tmp_path / "out", skip_finished=True, formats=["csv"])[0]["skipped"]


def test_a_failed_write_leaves_no_half_file(tmp_path, monkeypatch):
    def fail(ring):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(geojson, "geometry", fail)
    (entry,) = run([write_raster(tmp_path / "a.tif", IMAGE)], tmp_path / "out")
    assert "No space left" in entry["error"]
    assert not list(tmp_path.glob("out/*.geojson"))


@pytest.mark.slow
def test_processes_share_out_the_inputs_and_a_large_scenes_tiles(cli, tmp_path):
    for folder in "vwxyz":
        write_image(tmp_path / f"in/{folder}/a.png", drawn.apron())
    write_raster(
        tmp_path / "in/large.tif", np.tile(drawn.apron(), (10, 10, 1)), transform=drawn.METRE
    )
    script = write(tmp_path / "counting.py", COUNTING_TILES)
    arguments = ["predict", "airplanes", tmp_path / "in", "--zoom=1", "--json", "--output"]
    together = json.loads(printed_by_two_ranks(script, *arguments, tmp_path / "two"))
    assert together == cli(*arguments, tmp_path / "one").json and together["counts"] == {
        "airplane": 945
    }
    for name in (
        "large.geojson",
        "large.preview.jpg",
        "summary/counts.csv",
        "summary/merged.geojson",
    ):
        assert (tmp_path / "two" / name).read_bytes() == (tmp_path / "one" / name).read_bytes()
    assert len(list(tmp_path.glob("two/*.json"))) == 5
    first, second = (Counter((tmp_path / f"tiles{rank}").read_text().split()) for rank in "01")
    assert (first["a.png"], second["a.png"]) == (2, 3) and 0 < first["large.tif"] == second[
        "large.tif"
    ]


def test_one_bad_file_does_not_stop_the_rest(cli, runs, tmp_path):
    write(tmp_path / "in/a.tif", "not an image")
    write_image(tmp_path / "in/b.png", generate_scene(999)[0])
    result = cli(
        "predict",
        runs("dcn_yolo/lite"),
        tmp_path / "in",
        "--output",
        tmp_path / "out",
        "--json",
        status=1,
    )
    assert "a.tif: not an image" in result.err
    assert result.json["failed"] == 1 and sum(result.json["counts"].values()) > 5
    assert {path.name for path in tmp_path.glob("out/b*")} == {"b.json", "b.preview.jpg"}


def test_png_tiff_and_array_give_the_same_detections(trained, tmp_path):
    detector, (pixels, _, _) = Detector.load(trained), generate_scene(999)
    expected = detector(pixels)
    assert len(expected) > 5
    for path in (
        write_image(tmp_path / "a.png", pixels),
        str(write_raster(tmp_path / "a.tif", pixels)),
    ):
        np.testing.assert_equal(vars(detector(path)), vars(expected))


def test_every_real_raster_gives_a_result_or_a_refusal(real_data, tmp_path):
    entries = run([real_data("geotiff")], tmp_path)
    refused = {
        entry["input"].rpartition("/")[2]: entry["error"] for entry in entries if "error" in entry
    }
    assert set(refused) == {
        "RGBA.uint16.tif",
        "all-nodata.tif",
        "float_nan.tif",
        "naip-rgb-nir.tif",
    }
    assert all("--bands" in error or "--value-scale" in error for error in refused.values())
    with rasterio.open(real_data("geotiff") / "cogeo.tif") as scene:
        west, south, east, north = rasterio.warp.transform_bounds(scene.crs, 4326, *scene.bounds)
    shapes = shapely.from_wkb(pyogrio.raw.read(tmp_path / "cogeo.geojson")[2])
    assert len(shapes) and shapely.box(west, south, east, north).buffer(1e-8).contains(shapes).all()


def test_a_result_that_was_edited_is_the_users(tmp_path):
    paths = [write_raster(tmp_path / "a.tif", IMAGE)]
    for _ in range(3):
        (entry,) = run(paths, tmp_path / "out")
        write(tmp_path / "out" / entry["files"][0], "corrected")
    assert [path.read_text() for path in tmp_path.glob("out/*.geojson")] == ["corrected"] * 3


def test_results_among_the_data_are_not_read_as_labels(tmp_path):
    write_vector(tmp_path)
    run([write_raster(tmp_path / "train/a.tif", IMAGE[:48, :64])], tmp_path, formats=["gpkg"])
    assert contents(open_dataset(tmp_path)) == SCENES


def test_corrected_predictions_are_labels(tmp_path):
    write_raster(tmp_path / "scene.tif", spots([(8, 8, 16, 16)], 64, 64))
    predict_all(spot_detector(), [tmp_path / "scene.tif"], Outputs(tmp_path / "labels"), Options())
    with pytest.raises(SpeckDetError, match="no labels"):
        open_dataset(tmp_path)
    path = tmp_path / "labels/scene.geojson"
    path.write_text(path.read_text().replace("spot", "ship"))
    assert open_dataset(tmp_path).classes == ["ship"]


def test_a_scene_is_opened_once(tmp_path, monkeypatch):
    path, opened, real = write_raster(tmp_path / "a.tif", IMAGE), [], handles.open_raster_file
    monkeypatch.setattr(handles, "open_raster_file", lambda *a: opened.append(a[0]) or real(*a))
    run([path], tmp_path / "out", formats=sorted(OUTPUT_FORMATS.keys() - {"html"}))
    assert opened == [path]
    run([path], tmp_path / "page", formats=list(OUTPUT_FORMATS))
    assert opened == [path] * 3  # The page reads its imagery once all inputs are merged.
