"""Oriented boxes and points, against shapely and Detectron2."""

import numpy as np
import pytest
import shapely
import torch
from detectron2.structures import RotatedBoxes, pairwise_iou_rotated
from hypothesis import given
from hypothesis import strategies as st

from speckdet.structures import rotated
from speckdet.structures.labels import Labels
from speckdet.structures.neighbours import points_in_boxes
from speckdet.structures.shapes import Shapes
from support.turned import polygon, ring

SEEDS = st.integers(0, 10**6)


def random_rows(rng, count=40):
    sides = np.exp(rng.uniform(np.log(0.01), np.log(60), (count, 2)))
    angles = np.where(
        rng.random(count) < 0.3, 45 * rng.integers(-8, 8, count), rng.uniform(-400, 400, count)
    )
    return np.column_stack([rng.uniform(990, 1010, (count, 2)), sides, angles])


def assert_same_corners(found, expected, tolerance):
    apart = np.linalg.norm(np.asarray(found)[:, :, None] - np.asarray(expected)[:, None], axis=3)
    assert max(apart.min(axis=1).max(), apart.min(axis=2).max()) < tolerance


@given(SEEDS)
def test_iou_is_shapelys(seed):
    rng = np.random.default_rng(seed)
    first = random_rows(rng)
    angle, zeros = np.radians(first[:, 4]), np.zeros((len(first), 3))
    along = np.hstack([first[:, 2:3] * np.column_stack([np.cos(angle), -np.sin(angle)]), zeros])
    others = {
        "any": random_rows(rng),
        "nearly equal": first + rng.normal(0, 1e-4, first.shape),
        "crossing": first + np.array([0, 0, 0, 0, 90]),
        "inside": first * [1, 1, 0.5, 0.5, 1],
    }
    for name, second in others.items():
        a, b = (np.array([polygon(*row) for row in rows]) for rows in (first, second))
        expected = shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))
        np.testing.assert_allclose(rotated.iou(first, second), expected, atol=1e-6, err_msg=name)
    # Where edges coincide, shapely itself may lose the whole overlap, so the answers are by hand.
    written_anew = first[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, 270]
    for second, expected in (
        (first, 1),
        (written_anew, 1),
        (first + along, 0),
        (first + along / 2, 1 / 3),
    ):
        np.testing.assert_allclose(rotated.iou(first, second), expected, atol=1e-6)


def test_the_convention_is_detectron2s_and_torch_gives_the_same():
    rows = np.random.default_rng(0).uniform([0, 0, 8, 3, -180], [12, 12, 20, 8, 180], (30, 5))
    boxes = torch.tensor(rows, dtype=torch.float32)
    expected = pairwise_iou_rotated(RotatedBoxes(boxes), RotatedBoxes(boxes))
    torch.testing.assert_close(
        rotated.iou(boxes[:, None], boxes[None], torch), expected, atol=1e-4, rtol=0
    )
    assert_same_corners(Shapes(rows).corners, [ring(row) for row in rows], 1e-9)


@given(SEEDS, st.booleans())
def test_turning_and_flipping_move_the_corners(seed, flip):
    rng = np.random.default_rng(seed)
    shapes, angle = Shapes(random_rows(rng), tag=np.arange(40)), rng.uniform(0, 7)
    linear = (
        np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        * [1, 1 - 2 * flip]
        * 1.7
    )
    matrix = np.column_stack([linear, [30, -8]])
    moved = shapes.transform_inscribed(matrix)
    assert_same_corners(moved.corners, shapes.corners @ linear.T + matrix[:, 2], 1e-6)
    np.testing.assert_allclose(moved.boxes[:, :2], moved.corners.min(axis=1))
    points = shapes.as_kind("point").transform(matrix)
    np.testing.assert_allclose(points.geometry, moved.centres)
    assert moved.tag.tolist() == points.tag.tolist() == list(range(40))


@given(SEEDS)
def test_no_rectangle_around_a_polygon_is_smaller(seed):
    points = np.random.default_rng(seed).normal(0, [9, 3], (7, 2))
    (row,) = rotated.around(points, np.zeros(7, int))
    assert polygon(*row).buffer(1e-6).contains(shapely.multipoints(points))
    turns = np.exp(1j * np.linspace(0, np.pi / 2, 2000))[:, None] * (points @ [1, 1j])
    assert row[2] * row[3] <= (np.ptp(turns.real, axis=1) * np.ptp(turns.imag, axis=1)).min() + 1e-9


def test_a_polygon_with_no_area_has_none():
    rows = rotated.around(
        np.array([[1, 1], [1, 1], [0, 0], [3, 4], [6, 8.0]]), np.array([0, 0, 1, 1, 1])
    )
    np.testing.assert_allclose(rows[:, :4], [[1, 1, 0, 0], [3, 4, 10, 0]], atol=1e-9)


def test_a_point_is_inside_or_not_and_a_region_among_points_keeps_its_size():
    labels = Labels([[2, 2, 6, 6], [9, 9, 13, 15], [8, 0, 12, 4]], ignored=[0, 0, 1]).as_kind(
        "point"
    )
    assert labels.share_inside(10, 10).tolist() == [1, 0, 0.5]
    with pytest.raises(ValueError, match="different kinds"):
        Labels.join([labels, labels.as_kind("box")])


@given(SEEDS)
def test_points_in_boxes_is_the_obvious_loop(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(-50, 150, (60, 2)) * rng.choice([1, 0.5, 1e7], (60, 1), p=[0.6, 0.3, 0.1])
    boxes = np.sort(rng.choice(points.ravel(), (30, 2, 2)), axis=1).reshape(-1, 4)
    groups = rng.integers(3, size=60), rng.integers(3, size=30)
    inside = ((points >= boxes[:, None, :2]) & (points <= boxes[:, None, 2:])).all(axis=2)
    expected = np.argwhere(inside & (groups[0] == groups[1][:, None])).tolist()
    assert (
        sorted(np.column_stack(points_in_boxes(points, groups[0], boxes, groups[1])).tolist())
        == expected
    )
