from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio.features
import shapely
from rasterio import Affine

from speckdet.imagery.geo.coverage import mask_outline, read_coverage
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.view import view_of
from speckdet.inference.options import Options
from support import as_user
from support.models import spot_detector


@pytest.mark.parametrize("seed", range(12))
def test_an_outline_holds_every_cell_and_at_most_one_around_them(seed):
    noise = np.random.default_rng(seed).random((60, 90))
    mask = cv2.GaussianBlur(noise, (0, 0), 0.3 + seed / 4) > 0.5
    place = Affine(2, 0, 100, 0, 3, -50)
    outline = mask_outline(mask, place)
    inside = rasterio.features.geometry_mask([outline], mask.shape, place, invert=True)
    around = cv2.dilate(mask.astype(np.uint8), np.ones((3, 3))) > 0
    assert outline.is_valid and inside[mask].all() and not inside[~around].any()


def test_straight_edges_are_exact_and_specks_are_passed_over():
    mask = np.zeros((40, 60), bool)
    assert mask_outline(mask, Affine.identity()).is_empty
    mask[5:, :30] = True
    mask[20:23, 10:13] = False
    mask[20:23, 50:53] = True
    assert mask_outline(mask, Affine.identity(), 32).equals(shapely.box(0, 5, 30, 40))


def test_speckled_data_is_data_and_has_a_short_outline():
    mask = np.random.default_rng(0).random((301, 400)) > 0.8
    mask[:, 200:] = False
    outline = mask_outline(mask, Affine.translation(10, 0), 32)
    assert outline.symmetric_difference(shapely.box(10, 0, 210, 301)).area < 0.03 * 200 * 301
    assert shapely.get_num_coordinates(outline) < 3000


@pytest.mark.parametrize("seed", range(12))
def test_a_round_area_is_searched_only_where_it_has_data(seed, tmp_path):
    pixels = np.zeros((200, 400, 3), np.uint8)
    pixels[:, 300:] = 90
    scene = open_scene(as_user.geotiff(tmp_path / "a.tif", pixels, nodata=0))
    view = view_of(scene, spot_detector().info.input_spec, Options())
    x, y, radius = np.random.default_rng(seed).uniform([0, 0, 20], [200, 200, 90])
    over_nodata = shapely.Point(x, y).buffer(radius)
    assert read_coverage(replace(view, area=over_nodata)).searched.area == 0
    across = shapely.Point(300, y).buffer(radius)
    with_data = across.intersection(shapely.box(300, 0, 400, 200))
    assert read_coverage(replace(view, area=across)).searched.area == pytest.approx(with_data.area)
