import math

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
from rasterio.enums import Resampling

from speckdet.imagery.geo.change import difference
from speckdet.imagery.geo.coverage import read_coverage
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.view import InputSpec, view_of
from support import as_user
from support.models import spots


def between(*paths):
    views = [view_of(open_scene(path), InputSpec(Scaling()), ReadOptions()) for path in paths]
    return difference(*map(read_coverage, views))


def warped(path, source, crs, resampling, **options):
    with rasterio.open(source) as file:
        transform, *size = rasterio.warp.calculate_default_transform(
            file.crs, crs, file.width, file.height, *file.bounds
        )
        with rasterio.open(path, "w", "GTiff", *size, 3, crs, transform, "uint8", **options) as out:
            bands = [rasterio.band(each, [1, 2, 3]) for each in (file, out)]
            rasterio.warp.reproject(*bands, resampling=resampling)
    return path


def copies(folder, pixels):
    """Of the same moment, as other programs would make them."""
    source = as_user.geotiff(folder / "source.tif", pixels)
    half = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return [
        as_user.geotiff(folder / "jpeg.tif", pixels, compress="jpeg", jpeg_quality=50),
        as_user.geotiff(folder / "gamma.tif", (255 * (pixels / 255) ** 0.6).astype(np.uint8)),
        as_user.geotiff(folder / "stretched.tif", (1.6 * pixels - 50).clip(1, 255).astype("uint8")),
        as_user.geotiff(folder / "shifted.tif", pixels, at=(3.4, -2.3)),
        as_user.geotiff(folder / "coarse.tif", half, metres=2 * as_user.METRES),
        warped(folder / "nearest.tif", source, "EPSG:32634", Resampling.nearest),
        warped(folder / "lonlat.tif", source, "EPSG:4326", Resampling.cubic, nodata=0),
    ]


@pytest.fixture(params=["drawn", "real"])
def pixels(request):
    if request.param == "real":
        return as_user.read(as_user.real("airport/test/images/airport_93_*"))[:320, :320]
    return as_user.apron(as_user.grid(320), 320)


def test_a_copy_agrees_and_one_more_small_object_does_not(pixels, tmp_path):
    original = as_user.geotiff(tmp_path / "original.tif", pixels)
    changed = pixels.copy()
    changed[156:166, 156:164] = 250 if pixels[156:166, 156:164].mean() < 150 else 30
    changed = as_user.geotiff(tmp_path / "changed.tif", changed)
    for copy in copies(tmp_path, pixels):
        assert 0 < between(original, copy) < math.inf, copy.name
        assert between(changed, copy) == math.inf, copy.name


def test_tiles_are_equal_and_nodata_is_no_evidence(pixels, tmp_path):
    west = as_user.geotiff(tmp_path / "west.tif", pixels[:, :200])
    assert between(west, as_user.geotiff(tmp_path / "east.tif", pixels[7:, 150:], (150, 7))) == 0
    assert between(west, as_user.geotiff(tmp_path / "beside.tif", pixels, (200, 0))) is None
    hidden = pixels.copy()
    hidden[:, :200] = 0
    assert between(west, as_user.geotiff(tmp_path / "hidden.tif", hidden, nodata=0)) is None


def test_a_dark_scene_shows_its_changes_too(tmp_path):
    first, second = (as_user.apron(as_user.grid(160)[:count], 160) // 6 for count in (3, 4))
    paths = [as_user.geotiff(tmp_path / f"{n}.tif", p) for n, p in enumerate([first, second])]
    assert between(*paths) == math.inf


@pytest.mark.parametrize(("ground", "spot"), [(1, 200), (255, 40)], ids=["black sea", "snow"])
@pytest.mark.parametrize("staying", [0, 1])
def test_an_object_that_left_clipped_ground_is_a_change(ground, spot, staying, tmp_path):
    boxes = [(10, 10, 18, 14), (40, 40, 48, 44)]
    paths = [
        as_user.geotiff(tmp_path / f"{n}.tif", spots(boxes[:n], 64, 64, dark=ground, bright=spot))
        for n in (staying, 2)
    ]
    assert between(*paths) == math.inf
