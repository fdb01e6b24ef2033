"""A scene that is shrunk is read from its overviews, if they can be trusted."""

import os

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling

from speckdet.imagery.io import raster
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.scene import Window
from speckdet.imagery.view import InputSpec, view_of
from speckdet.inference.options import Options
from speckdet.review.server.pictures import ScenePictures
from support.datasets import write_raster
from support.models import spot_detector

JPEG = {"compress": "JPEG", "photometric": "YCBCR"}
BOXES = [(x, y, x + 24, y + 32) for x in range(24, 760, 104) for y in range(16, 600, 120)]


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch):
    monkeypatch.setattr(raster, "_SMALL", 2**17)


def ground(width=800, height=640, seed=0):
    """With detail at two scales, and bright boxes."""
    rng = np.random.default_rng(seed)
    coarse = cv2.resize(rng.normal(60, 15, (20, 20, 3)), (width, height))
    pixels = (coarse + rng.normal(0, 12, (height, width, 1))).clip(1, 120).astype(np.uint8)
    for x0, y0, x1, y1 in BOXES:
        pixels[y0:y1, x0:x1] += 130
    return pixels


def with_overviews(path, pixels, resampling="average", beside=False, **options):
    write_raster(path, pixels, tiled=True, **options)
    with rasterio.Env(TIFF_USE_OVR=beside), rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4], Resampling[resampling])
    return path


def width_read(path, zoom=0.25):
    with open_scene(path) as scene:
        return view_of(scene, InputSpec(Scaling()), Options(zoom=zoom)).reduced.scene.width


@pytest.mark.parametrize(
    ("resampling", "options", "width"),
    [
        ("average", {}, 200),
        ("cubic", {}, 400),
        ("bilinear", {}, 400),
        ("nearest", {}, 800),
        ("average", JPEG, 400),
        ("nearest", JPEG, 800),
    ],
)
def test_only_smooth_overviews_are_read_and_only_exact_ones_at_the_models_size(
    resampling, width, options, tmp_path
):
    pixels = ground()
    for x0, y0, x1, y1 in BOXES:
        pixels[y0:y1, x0:x1] -= 130
    assert width_read(with_overviews(tmp_path / "a.tif", pixels, resampling, **options)) == width


@pytest.mark.parametrize(("resampling", "width"), [("nearest", 800), ("cubic", 400)])
def test_nearest_pixels_are_noticed_in_a_picture_with_little_detail(resampling, width, tmp_path):
    coarse = np.random.default_rng(0).uniform(20, 230, (32, 40, 3)).astype(np.uint8)
    path = with_overviews(tmp_path / "a.tif", cv2.resize(coarse, (800, 640)), resampling, **JPEG)
    assert width_read(path) == width


def test_a_scene_is_read_whole_if_its_overviews_are_cut_short(tmp_path):
    path = with_overviews(tmp_path / "a.tif", ground(), beside=True)
    side = path.with_name("a.tif.ovr")
    os.truncate(side, side.stat().st_size * 9 // 10)
    assert width_read(path) == 800


def test_no_overview_is_coarser_than_the_model_wants(tmp_path):
    path = with_overviews(tmp_path / "a.tif", ground())
    widths = [width_read(path, zoom) for zoom in (0.1, 0.252, 0.3, 0.5, 0.6)]
    assert widths == [200, 200, 400, 400, 800]


@pytest.mark.parametrize("size", [(800, 640), (803, 637)])
@pytest.mark.parametrize("zoom", [0.25, 0.4])
def test_objects_are_where_they_are_in_the_scene(size, zoom, tmp_path):
    path = with_overviews(tmp_path / "a.tif", ground(*size))
    assert width_read(path, zoom) < 500 or (size, zoom) == ((803, 637), 0.4)
    found = spot_detector()(path, zoom=zoom, tile=96).boxes
    found = found[np.lexsort([found[:, 1] // 120, found[:, 0] // 104])]
    np.testing.assert_allclose(found, BOXES, atol=0.8 / zoom)
    assert abs((found - BOXES).mean()) < 0.5


@pytest.mark.parametrize("edit", [((0, 640), (0, 800)), ((300, 400), (500, 600))])
def test_overviews_from_before_an_edit_are_not_read(edit, tmp_path):
    path = with_overviews(tmp_path / "a.tif", ground())
    with rasterio.open(path, "r+") as file:
        file.write(file.read(window=edit)[:, ::-1], window=edit)
    assert width_read(path) == 800


def test_a_side_file_that_is_older_than_its_image_is_not_read(tmp_path):
    path = with_overviews(tmp_path / "a.tif", ground(), beside=True)
    written = (tmp_path / "a.tif.ovr").stat().st_mtime
    os.utime(path, (written - 1, written - 1))
    assert width_read(path) == 200
    os.utime(path, (written + 3600, written + 3600))
    assert width_read(path) == 800


@pytest.mark.parametrize(("options", "width"), [({}, 800), ({"nodata": 0}, 200)])
def test_a_collar_is_found_either_way(options, width, tmp_path):
    pixels = ground()
    pixels[np.add(*np.indices(pixels.shape[:2])) < 500] = 0
    path = with_overviews(tmp_path / "a.tif", pixels, **options)
    view = view_of(open_scene(path), InputSpec(Scaling()), Options(zoom=0.25)).reduced
    valid = view.read_ground(view.extent).valid
    assert view.scene.width == width and valid.mean() == pytest.approx(0.755, abs=0.01)


def test_the_review_page_is_drawn_from_them(tmp_path, monkeypatch):
    pixels = ground()
    path = with_overviews(tmp_path / "a.tif", pixels)
    view = view_of(open_scene(path), InputSpec(Scaling()), Options())
    pictures = ScenePictures(view)
    pictures.picture(Window(0, 0, 8, 8), level=2)
    monkeypatch.setattr(view.scene, "read", None)
    picture = pictures.picture(Window(400, 0, 400, 640), level=2)
    assert abs(picture - pixels[:, 400:].reshape(160, 4, 100, 4, 3).mean(axis=(1, 3))).max() <= 1
