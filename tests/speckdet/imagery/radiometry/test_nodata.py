import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.scene import Window
from support import drawn
from support.datasets import features, write, write_raster
from support.models import fitted, quick_config


def test_white_objects_and_nodata_255(airplanes, tmp_path):
    bright = (drawn.apron() * 1.3).clip(0, 255).astype(np.uint8)
    tagged, untagged = (
        airplanes(
            write_raster(tmp_path / f"{value}.tif", bright, transform=drawn.METRE, nodata=value)
        )
        for value in (255, None)
    )
    assert len(tagged) == len(airplanes(bright, zoom=1)) > 0
    np.testing.assert_equal(vars(tagged), vars(untagged))


@pytest.fixture(scope="module")
def orthophoto(tmp_path_factory):
    """With a collar, a stripe, a square hole and a round one, among saturated airplanes."""
    pixels, fill = np.tile(drawn.apron(), (2, 2, 1)), np.zeros((600, 600), np.uint8)
    fill[:, :20] = fill[105:107] = fill[190:204, 190:204] = 1
    cv2.circle(fill, (400, 405), 22, 1, -1)
    pixels[fill > 0] = 255
    return open_scene(
        write_raster(tmp_path_factory.mktemp("a") / "a.tif", pixels, nodata=255)
    ), fill == 0


@given(st.integers(0, 500), st.integers(0, 500), st.integers(1, 100), st.integers(1, 100))
def test_collars_stripes_and_holes_are_nodata_in_any_window(orthophoto, x, y, width, height):
    scene, expected = orthophoto
    for window in (Window(x, y, width, height), Window(0, 0, 600, 600)):
        valid = scene.read(window).valid
        assert (expected[window.slices] == (True if valid is None else valid)).all()


@pytest.mark.parametrize(
    ("dtype", "top", "fill"),
    [
        ("float32", 1, -9999),
        ("float32", 1, -3.4e38),
        ("int16", 9000, -32768),
        ("uint16", 2000, 65535),
        ("uint16", 2000, 0),
    ],
)
def test_undeclared_fill_value(dtype, top, fill, tmp_path):
    pixels = (drawn.apron() / 255 * top).astype(dtype)
    pixels[:, :10] = fill
    write_raster(tmp_path / "scene.tif", pixels, transform=drawn.METRE)
    write(tmp_path / "scene.geojson", features([{"class": "airplane"}] * 9, drawn.PLANES))
    scaling = fitted(quick_config("dcn_yolo/lite", tmp_path, "unused")).info.scaling
    assert 0.15 * top < min(scaling.low) < max(scaling.high) <= top
