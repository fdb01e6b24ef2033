import numpy as np
import pytest

from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Window
from speckdet.imagery.view import InputSpec, view_of
from speckdet.review.server import pictures
from speckdet.review.server.pictures import BACKDROP, ScenePictures
from support import as_user


def pictures_of(image, scaling=None):
    spec = InputSpec(scaling or Scaling())
    return ScenePictures(view_of(open_scene(image), spec, ReadOptions(), check_range=False))


@pytest.fixture
def small_tiles(monkeypatch):
    sizes = {"TILE_SIDE": 16, "OVERVIEW_SIDE": 64, "_BLOCK_WIDTH": 64, "_BLOCK_HEIGHT": 8}
    for name, size in sizes.items():
        monkeypatch.setattr(pictures, name, size)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("level", range(5))
def test_tiles_are_the_means_of_the_pixels_under_them(level, suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "PATIENCE_SECONDS", -1)
    pixels = as_user.noise(width=203, height=77)
    scene = pictures_of(as_user.picture(tmp_path / f"scene{suffix}", pixels))

    def finished(column, row):
        while not (tile := scene.tile(level, column, row)).finished:
            pass
        return tile.pixels

    step = 2**level
    columns, rows = (range(-(-side // (16 * step))) for side in (203, 77))
    shown = np.vstack([np.hstack([finished(c, r) for c in columns]) for r in rows])
    assert shown.shape == (-(-77 // step), -(-203 // step), 3)
    height, width = 77 // step, 203 // step
    means = pixels[: height * step, : width * step].reshape(height, step, width, step, 3)
    assert abs(shown[:height, :width] - means.mean(axis=(1, 3))).max() <= level / 2
    assert scene.tile(level, len(columns), 0) is scene.tile(level, 0, len(rows)) is None


@pytest.mark.usefixtures("small_tiles")
def test_a_slow_scene_appears_bit_by_bit(monkeypatch):
    monkeypatch.setattr(pictures, "PATIENCE_SECONDS", -1)
    tile = pictures_of(np.full((64, 64, 3), 200, np.uint8)).tile(2, 0, 0)
    assert not tile.finished
    assert (tile.pixels[:2] == 200).all() and (tile.pixels[2:] == BACKDROP).all()


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_deep_bands_show_in_true_colour_and_nodata_as_the_background(dtype, tmp_path):
    names = ["nir", "blue", "green", "red"]
    pixels = np.tile(np.array([2550, 500, 1000, 2000], dtype), (20, 20, 1))
    nodata = 7 if dtype == "uint16" else np.nan
    pixels[:, 10:] = nodata
    path = as_user.geotiff(tmp_path / "a.tif", pixels, tags={"descriptions": names}, nodata=nodata)
    scene = pictures_of(path, Scaling(4, None, [0] * 4, [2550] * 4, names))
    shown = scene.tile(0, 0, 0).pixels
    assert abs(shown[:, :10] - 255 * (np.array([2000, 1000, 500]) / 2550) ** 0.6).max() <= 2
    assert (shown[:, 10:] == BACKDROP).all()
    assert (scene.with_more_contrast(Window(10, 0, 10, 20), 0) == BACKDROP).all()


def test_more_contrast_brings_out_a_faint_object_but_not_noise():
    pixels = np.random.default_rng(0).integers(20, 23, (40, 80, 3), np.uint8)
    pixels[10:14, 10:14] = 60
    scene = pictures_of(pixels)
    assert scene.with_more_contrast(Window(0, 0, 40, 40), 0)[12, 12].min() > 200
    assert scene.with_more_contrast(Window(40, 0, 40, 40), 0).max() < 20
