"""Each point of a scene is in exactly one window."""

import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from speckdet.counting.windows import Grid

SIZES = st.lists(st.tuples(st.integers(1, 400), st.integers(1, 400)), min_size=1, max_size=3)


@given(SIZES, st.integers(32, 200))
def test_windows_divide_each_scene(sizes, side):
    grid = Grid(sizes, [side] * len(sizes))
    for scene, (width, height) in enumerate(sizes):
        owners = np.full((height, width), -1)
        for window in range(len(grid))[grid.of_scene(scene)]:
            x0, y0, x1, y1 = grid.bounds(window)
            assert grid.scene_of(window) == scene and (owners[y0:y1, x0:x1] == -1).all()
            assert max(x1 - x0, y1 - y0) <= 1.5 * side
            owners[y0:y1, x0:x1] = window
        points = np.random.default_rng(0).integers([width, height], size=(200, 2))
        assert (grid.locate(scene, points) == owners[points[:, 1], points[:, 0]]).all()
        (x0, y0), (x1, y1) = np.sort(points[:2], axis=0)
        touched = np.unique(owners[y0 : y1 + 1, x0 : x1 + 1])
        assert grid.under(scene, [x0, y0, x1, y1]).ravel().tolist() == touched.tolist()


def test_shares_are_the_ground_that_counts():
    grid = Grid([(300, 200)], [50])
    area = shapely.Point(120, 90).buffer(70).difference(shapely.box(90, 40, 160, 110))
    expected = [area.intersection(shapely.box(*grid.bounds(w))).area for w in range(len(grid))]
    np.testing.assert_allclose(grid.shares(0, area) * 50**2, expected, atol=1)
    assert 0 in expected
