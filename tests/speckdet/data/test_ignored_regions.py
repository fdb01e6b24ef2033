"""Ignored polygons, which are seldom boxes."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from shapely.affinity import affine_transform

from speckdet.data.ignored_regions import cover
from speckdet.data.opening import open_dataset
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from support import datasets as sets

RING = shapely.box(-50, -50, 450, 450) - shapely.box(100, 100, 300, 300)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_the_boxes_cover_the_region_and_little_else(seed):
    # Points in a random order make a polygon that crosses itself, as a hasty hand does.
    drawn = shapely.Polygon(np.random.default_rng(seed).uniform(-50, 450, (6, 2)))
    region = shapely.make_valid(drawn) & shapely.box(0, 0, 400, 400)
    covered = shapely.union_all([shapely.box(*box) for box in cover(drawn, 400, 400)])
    assert (region - covered).area < 1e-6
    assert region.buffer(12).contains(covered)


def test_a_box_and_a_small_shape_stay_one_box():
    assert cover(shapely.box(10, 20, 300, 200), 400, 400) == [(10, 20, 300, 200)]
    assert cover(shapely.Point(30, 30).buffer(20), 400, 400) == [(10, 10, 50, 50)]


def test_false_alarms_count_inside_an_ignored_ring_and_not_on_it(tmp_path):
    sets.write_raster(tmp_path / "scene.tif", sets.noise(0, 400, 400))
    shapes = [shapely.box(190, 190, 200, 200), RING]
    pyogrio.raw.write(
        str(tmp_path / "scene.gpkg"),
        shapely.to_wkb([affine_transform(shape, sets.UTM.to_shapely()) for shape in shapes]),
        [np.array(["ship", None], object), np.array([False, True])],
        ["class", "ignore"],
        geometry_type="Polygon",
        crs="EPSG:32633",
    )
    dataset = open_dataset(tmp_path)
    assert dataset.problems == []
    on_the_ring = [(x, 40, x + 10, 50) for x in range(0, 390, 3)]
    boxes = np.array([*on_the_ring, (120, 120, 130, 130), (190, 190, 200, 200)], float)
    found = Detections(boxes, np.linspace(0.9, 0.5, len(boxes)), np.zeros(len(boxes), int))
    truth = dataset.split("train")[0].truth
    assert score([truth], [found], ["ship"]).metrics["AP"] == pytest.approx(50)
