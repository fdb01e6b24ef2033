"""Each piece of ground is counted from exactly one input."""

from itertools import combinations, pairwise, product

import numpy as np
import pytest
import shapely
import shapely.affinity
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.crs import CRS

import speckdet
from speckdet import Detections
from speckdet.imagery.geo.coverage import Coverage
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.geo.georeference import Grid
from speckdet.imagery.io.arrays import ArrayScene
from speckdet.imagery.view import view_of
from speckdet.inference.options import Options
from speckdet.prediction.merging import merge_scenes
from speckdet.prediction.ownership import owned_ground
from support import as_user, drawn
from support.models import spot_detector, spots

INFO = spot_detector().info


def tile(x0, y0, x1, y1):
    scene = ArrayScene(np.zeros((y1 - y0, x1 - x0, 3), np.uint8))
    scene.ground = Grid(CRS.from_epsg(32633), drawn.METRE @ Affine.translation(x0, y0))
    return Coverage(view_of(scene, INFO.input_spec, Options()), outline(scene))


def random_tiles(rng, side):
    """A grid with uneven lines, whose tiles each reach over them by their own amounts."""
    xs, ys = ([0, *np.sort(rng.choice(range(40, side - 39, 20), 2, False)), side] for _ in "xy")
    return [
        (np.array([x0, y0, x1, y1]) + rng.integers(0, 45, 4) * [-1, -1, 1, 1])
        .clip(0, side)
        .tolist()
        for (x0, x1), (y0, y1) in product(pairwise(xs), pairwise(ys))
    ]


def grid_of_boxes(rng, side):
    corners = np.mgrid[0 : side - 19 : 20, 0 : side - 19 : 20].reshape(2, -1).T
    corners = corners + rng.integers(0, 5, corners.shape)
    return np.hstack([corners, corners + rng.integers(6, 11, corners.shape)])


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_each_place_goes_to_the_one_input_that_it_lies_deepest_in(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 100, (4, 2))
    bounds = np.hstack([corners, corners + rng.integers(30, 150, (4, 2))])
    owned = owned_ground([tile(*each) for each in bounds.tolist()])
    owned = [shapely.affinity.translate(ground, *xy) for ground, xy in zip(owned, corners)]
    assert shapely.union_all(owned).area == pytest.approx(
        shapely.union_all(shapely.box(*bounds.T)).area, abs=2
    )
    assert all(a.intersection(b).area < 2 for a, b in combinations(owned, 2))
    for point in rng.uniform(0, 200, (200, 2)):
        depths = np.minimum(point - bounds[:, :2], bounds[:, 2:] - point).min(axis=1)
        second, best = np.sort(depths)[-2:]
        if best > max(second, 0) + 3:
            assert shapely.contains_xy(owned[depths.argmax()], *point)


def test_random_tiles_under_random_names_give_the_count_of_the_whole(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(3):
        pixels = spots(boxes := grid_of_boxes(rng, 200), 200, 200)
        for number, (x0, y0, x1, y1) in enumerate(random_tiles(rng, 200)):
            year, month, day = rng.integers([2000, 1, 1], [2030, 13, 29])
            pattern = rng.choice(["sheet_{}", "{}-{}-{}", "{}/{}/{}", "a{}{:02}{:02}T0900", "x"])
            path = tmp_path / f"{trial}/{pattern.format(year, month, day)}_{number}.tif"
            as_user.geotiff(path, pixels[y0:y1, x0:x1], (x0, y0))
        folder = tmp_path / f"{trial}"
        result = speckdet.predict(spot_detector(), folder, tmp_path / f"out{trial}", preview=False)
        assert result.counts == {"spot": len(boxes)}


def test_a_model_that_is_unsure_gains_nothing_from_overlaps():
    """Each tile finds an object with a chance of 0.7, a little off. Pooled, it would be 0.8."""
    rng = np.random.default_rng(0)
    shares = []
    for _ in range(8):
        boxes = Detections(grid_of_boxes(rng, 400), np.full(400, 0.9), np.zeros(400))
        bounds = random_tiles(rng, 400)
        found = []
        for x0, y0, x1, y1 in bounds:
            moved = boxes.centred_on(boxes.centres + rng.normal(0, 0.5, (400, 2))).shift(-x0, -y0)
            seen = (moved.share_inside(x1 - x0, y1 - y0) > 0.5) & (rng.random(400) < 0.7)
            found.append(moved[seen].clip(x1 - x0, y1 - y0))
        inputs = [tile(*each) for each in bounds]
        merged = merge_scenes(inputs, found, owned_ground(inputs, found, [0.5]), INFO)
        shares.append(sum(map(len, merged)) / (0.7 * 400))
    assert np.mean(shares) == pytest.approx(1, abs=0.02)


def test_an_object_that_two_inputs_place_across_their_seam_stands_once_with_its_fields():
    inputs = [tile(0, 0, 140, 60), tile(100, 0, 240, 60)]
    west = Detections([[114, 5, 124, 15], [116, 30, 126, 40]], [1, 1], [0, 0], tag=[1, 2])
    east = Detections([[16, 5, 26, 15], [14, 30, 24, 40]], [1, 1], [0, 0], tag=[1, 2])
    merged = Detections.join(merge_scenes(inputs, [west, east], owned_ground(inputs), INFO))
    assert merged.fields.keys() == {"scores", "classes", "tag"} and sorted(merged.tag) == [1, 2]


def test_an_object_is_joined_where_two_sheets_meet_along_their_nodata():
    halves = [shapely.box(0, 0, 50, 100), shapely.box(50, 0, 100, 100)]
    inputs = [tile(0, 0, 100, 100)._replace(data=half) for half in halves]
    found = [Detections([box], [1], [0]) for box in ([44, 9, 50, 19], [50, 9, 55, 19])]
    merged = Detections.join(merge_scenes(inputs, found, owned_ground(inputs), INFO))
    assert merged.boxes.tolist() == [[44, 9, 55, 19]]


@pytest.mark.parametrize("cloudy", ["west", "east"])
@pytest.mark.parametrize("length", [1200, 300], ids=["all along", "on a part"])
def test_cloud_hides_nothing_that_another_input_shows(cloudy, length, tmp_path):
    boxes = [(x, y, x + 8, y + 6) for y in range(5, 1200, 30) for x in range(5, 240, 24)]
    for name, left in (("west", 0), ("east", 96)):
        pixels = spots(boxes, 240, 1200)
        if name == cloudy:
            pixels[:length, 96:144] = 110
        as_user.geotiff(tmp_path / f"in/{name}.tif", pixels[:, left : left + 144], (left, 0))
    result = speckdet.predict(spot_detector(), tmp_path / "in", tmp_path / "out", preview=False)
    assert result.counts == {"spot": len(boxes)}


@pytest.mark.parametrize("cloudy", [False, True])
def test_real_trees_under_cloud(cloudy, tmp_path):
    pixels = as_user.read(as_user.real("urban-trees/*/long_beach_2020_97.tif"))[..., :3]
    detector = as_user.model("urban-trees")
    strip = pixels[:, 92:].copy()
    if cloudy:
        strip[:, :72] = np.random.default_rng(0).integers(232, 240, (256, 72, 1))
    west = as_user.geotiff(tmp_path / "west.tif", pixels[:, :164], metres=0.6)
    east = as_user.geotiff(tmp_path / "east.tif", strip, at=(92, 0), metres=0.6)
    expected = len(detector(west)) + int((detector(east).centres[:, 0] >= 72).sum())
    result = speckdet.predict(detector, [west, east], tmp_path / "out", preview=False)
    assert expected > 20 and as_user.total(result.counts) == pytest.approx(expected, rel=0.06)
