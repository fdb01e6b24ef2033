import cv2
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import rasterio.shutil
import shapely
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from speckdet.imagery.io.opening import open_scene
from support import as_user, drawn
from support.datasets import features, write, write_image, write_raster
from support.models import fitted, quick_config, spots


def middle_airplane(cli, path):
    result = cli("predict", "airplanes", path, "--output", path.parent / "out")
    shapes = shapely.from_wkb(pyogrio.raw.read(path.parent / "out/scene.geojson")[2])
    assert len(shapes) == as_user.count(drawn.apron(), zoom=1) > 0
    return np.median(shapely.get_coordinates(shapely.centroid(shapes)), axis=0), result.err


def control_points(count, west=15):
    steps = np.linspace(0, 300, count).tolist()
    return [
        GroundControlPoint(r, c, (west + c * 1.1e-5 + 180) % 360 - 180, 36.14 - r * 9e-6)
        for r in steps
        for c in steps
    ]


@pytest.mark.parametrize("count", [2, 5])
def test_ground_control_points(count, cli, tmp_path):
    path = write_raster(
        tmp_path / "scene.tif", drawn.apron(), "EPSG:4326", None, gcps=control_points(count)
    )
    assert middle_airplane(cli, path)[0] == pytest.approx([15.00165, 36.13865], abs=3e-5)


def test_control_points_go_both_ways_and_across_180(tmp_path):
    path = write_raster(
        tmp_path / "a.tif", drawn.apron(), "EPSG:4326", None, gcps=control_points(2, 179.999)
    )
    ground, pixels = open_scene(path).ground, np.array([[0.0, 0], [200.5, 100]])
    np.testing.assert_allclose(
        ground.to_map(pixels), [[179.999, 36.14], [180.0012055, 36.1391]], atol=1e-9
    )
    np.testing.assert_allclose(ground.to_pixels(ground.to_map(pixels)), pixels, atol=1e-4)


def test_rational_polynomials(cli, tmp_path):
    one, east, north = np.eye(20)[:3].tolist()
    south = [-value for value in north]
    model = RPC(0, 500, 36.14, 0.00135, one, south, 150, 150, 15, 0.00165, one, east, 150, 150)
    place, log = middle_airplane(
        cli, write_raster(tmp_path / "scene.tif", drawn.apron(), None, None, rpcs=model)
    )
    assert place == pytest.approx([15, 36.14], abs=3e-5) and "mean height, 0 m" in log


def test_world_file_and_prj(cli, tmp_path):
    path = write_image(tmp_path / "scene.png", drawn.apron())
    write(tmp_path / "scene.pgw", "1\n0\n0\n-1\n500000.5\n3999999.5\n")
    assert (
        "no CRS. Put a .prj" in cli("predict", "airplanes", path, "--output", tmp_path / "out").err
    )
    write(
        tmp_path / "scene.prj",
        "\ufeff" + rasterio.crs.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"),
    )
    expected = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(500150, 3999850)
    assert middle_airplane(cli, path)[0] == pytest.approx(expected, abs=3e-5)
    write(tmp_path / "cars.geojson", features([{"class": "car"}] * 3))
    assert cli("check", tmp_path, "--json").json["classes"] == {"car": 3}


def test_pixels_not_square_on_the_ground(ships, tmp_path):
    square = ships(
        write_raster(tmp_path / "a.tif", drawn.sea(), transform=drawn.SEA), value_scale=1
    )
    step, width = 8.7 / 111560, round(320 / np.cos(np.radians(70)))
    place = "EPSG:4326", Affine(step, 0, 15, 0, -step, 70.012)
    oblong = ships(
        write_raster(tmp_path / "b.tif", cv2.resize(drawn.sea(), (width, 320)), *place),
        value_scale=1,
    )
    assert (
        len(square)
        == len(oblong)
        == (square.overlaps(oblong.scale(320 / width, 1))[2] > 0.6).sum()
        > 10
    )


def test_a_set_of_mixed_resolutions_trains_at_one(tmp_path):
    for name, (across, down) in {"a": (1, 1), "b": (1, 1), "c": (4, 2)}.items():
        pixels = spots(
            [(40 * across, 40 * down, 52 * across, 52 * down)],
            96 * across,
            96 * down,
            dark=ord(name),
        )
        write_raster(
            tmp_path / f"{name}.tif",
            pixels,
            transform=drawn.METRE @ Affine.scale(1 / across, 1 / down),
        )
        write(tmp_path / f"{name}.txt", f"0 {46 / 96} {46 / 96} 0.125 0.125")
    still = [
        f"dataloader.crops.augmentation.{key}=0"
        for key in ("scale", "brightness", "contrast", "colour")
    ]
    plan = fitted(
        quick_config(
            "dcedet/lite",
            tmp_path,
            "",
            "data.val_split=None",
            "dataloader.crops.mosaic=0",
            "dataloader.crops.size=96",
            *still,
        )
    )
    assert (plan.info.resolution, plan.info.largest_side) == pytest.approx((1, 12), rel=0.01)
    crops = [plan.crops(place) for place in range(20)]
    assert {round(np.median(crop.pixels)) for crop in crops} == set(b"abc")
    for crop in crops:
        np.testing.assert_allclose(crop.labels.sides, [[12, 12]], atol=0.2)
        assert (crop.pixels[..., 0] > 170).sum() == pytest.approx(144, abs=13)
