import cv2
import numpy as np
import pytest

from speckdet.imagery.geo.coverage import read_coverage
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.scene import Window
from speckdet.imagery.view import view_of, views_of
from speckdet.inference.options import Options
from support import drawn
from support.datasets import write_raster
from support.models import spot_detector

SPEC = spot_detector().info.input_spec
YS, XS = np.mgrid[:1000, :1000]
WHOLE = Window(0, 0, 1000, 1000)


def land(level=120):
    return np.random.default_rng(0).integers(level - 5, level + 5, (1000, 1000, 3), np.uint8)


def view_of_map(tmp_path, pixels):
    path = write_raster(tmp_path / "map.tif", pixels, transform=drawn.METRE)
    return view_of(open_scene(path), SPEC, Options())


@pytest.mark.parametrize(("value", "level"), [(0, 120), (255, 120), (0, 12)])
@pytest.mark.parametrize(
    "collar",
    [XS < 600, XS > 980, abs(XS - 500) + abs(YS - 500) > 400],
    ids=["half", "margin", "turned"],
)
def test_a_collar_is_nodata_in_any_window(tmp_path, collar, value, level):
    pixels = land(level)
    pixels[collar] = value
    view = view_of_map(tmp_path, pixels)
    for window in (WHOLE, Window(280, 280, 400, 64), Window(900, 450, 100, 100)):
        valid = view.read_ground(window).valid
        assert (~collar[window.slices] == (True if valid is None else valid)).all()
    assert read_coverage(view).data.area == pytest.approx((~collar).sum(), rel=0.01)


def black_sea_with_a_ship():
    pixels = land()
    pixels[:, :600] = 0
    pixels[500:504, 200:220] = 200
    return pixels


def clipped_noisy_water():
    pixels = land()
    pixels[:, :600] = np.random.default_rng(0).normal(-2, 2, (1000, 600, 1)).clip(0, 255)
    return pixels


def water_that_fades_to_black():
    return np.dstack([(2 * (XS - 500)).clip(0, 120).astype(np.uint8)] * 3)


def saturated_roof_at_the_edge():
    light = land().astype(np.float32)
    light[:300, :300] = 330
    return cv2.GaussianBlur(light, None, 1).clip(0, 255).astype(np.uint8)


def white_objects_with_hard_edges():
    pixels = land()
    pixels[:60, :100] = pixels[300:700, 300:700] = pixels[900:905] = 255
    return pixels


@pytest.mark.parametrize(
    "draw",
    [
        black_sea_with_a_ship,
        clipped_noisy_water,
        water_that_fades_to_black,
        saturated_roof_at_the_edge,
        white_objects_with_hard_edges,
    ],
)
def test_black_or_white_ground_is_no_collar(tmp_path, draw):
    view = view_of_map(tmp_path, draw())
    for window in (WHOLE, Window(100, 400, 200, 200)):
        assert view.read_ground(window).valid is None


def test_pictures_and_training_images_keep_their_collars(tmp_path):
    pixels = land()
    pixels[:, :600] = 0
    picture = view_of(open_scene(pixels), SPEC, Options())
    (for_training,) = views_of([view_of_map(tmp_path, pixels).scene], SPEC, Options())
    assert picture.read_ground(WHOLE).valid is None
    assert for_training.read_ground(WHOLE).valid is None


@pytest.mark.parametrize("value", [0, 255])
def test_a_collar_gives_the_result_of_a_declared_one(airplanes, tmp_path, value):
    pixels = np.tile(drawn.apron(), (1, 2, 1))
    pixels[:, :300] = value
    declared, undeclared = (
        airplanes(write_raster(tmp_path / f"{tag}.tif", pixels, transform=drawn.METRE, nodata=tag))
        for tag in (value, None)
    )
    assert len(declared) > 0
    np.testing.assert_equal(vars(declared), vars(undeclared))
