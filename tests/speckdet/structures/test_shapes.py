import numpy as np
import pytest
import shapely
import torch
from detectron2.structures import Boxes, Instances
from hypothesis import given
from hypothesis import strategies as st
from shapely.affinity import affine_transform

from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes
from support.models import random_boxes

SEEDS = st.integers(0, 10**6)


def polygons(shapes):
    return shapely.polygons(shapes.corners)


@given(SEEDS)
def test_a_transformed_box_is_the_box_around_its_corners(seed):
    rng = np.random.default_rng(seed)
    shapes, matrix = Shapes(random_boxes(rng, 5, (100, 80))), rng.normal(size=(2, 3))
    moved = [affine_transform(p, [*matrix[:, :2].ravel(), *matrix[:, 2]]) for p in polygons(shapes)]
    np.testing.assert_allclose(shapes.transform(matrix).boxes, shapely.bounds(moved), atol=1e-9)


@given(SEEDS)
def test_clipping_and_overlaps_are_shapelys(seed):
    rng = np.random.default_rng(seed)
    first, second = (Shapes(random_boxes(rng, 12, (60, 60))) for _ in range(2))
    inside = shapely.intersection(polygons(first), shapely.box(0, 0, 40, 25))
    np.testing.assert_allclose(first.clip(40, 25).areas, shapely.area(inside), atol=1e-9)
    a, b, table = polygons(first)[:, None], polygons(second), np.zeros((12, 12))
    rows, columns, iou = first.overlaps(second)
    table[rows, columns] = iou
    expected = shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))
    np.testing.assert_allclose(table, expected, atol=1e-9)


@pytest.mark.parametrize("kind", [Shapes, Labels, Detections])
def test_any_field_goes_along(kind):
    own = {"scores": [0.1, 0.2, 0.3], "classes": [0, 0, 0]} if kind is Detections else {}
    shapes = kind(np.arange(12).reshape(3, 4), colour=np.eye(3), name=["a", "b", "c"], **own)
    joined = kind.join([kind(), shapes[2:], shapes[np.array([True, False, False])]])
    result = joined.shift(1, 2).scale(2, 2).transform(np.eye(2, 3)).clip(9, 9).round(1)
    assert type(result) is kind and result.name.tolist() == ["c", "a"]
    assert result.with_fields(more=[1, 2]).colour.tolist() == [[0, 0, 1], [1, 0, 0]]


def test_a_field_is_never_dropped_or_misaligned():
    with pytest.raises(ValueError, match="different fields"):
        Shapes.join([Shapes([0, 0, 1, 1]), Shapes([0, 0, 1, 1], name=["a"])])
    with pytest.raises(ValueError, match="one row for each"):
        Shapes([0, 0, 1, 1], name=["a", "b"])


def test_one_row_and_a_name_that_is_taken():
    shapes = Shapes([[0, 0, 1, 1], [2, 2, 5, 5]], name=["a", "b"])
    assert shapes[1].boxes.tolist() == [[2, 2, 5, 5]] and shapes[-1].name.tolist() == ["b"]
    with pytest.raises(ValueError, match="can't be a field's name"):
        shapes.with_fields(areas=[1, 2])


def test_a_models_own_columns_become_fields():
    columns = {"pred_classes": torch.tensor([1]), "pred_height": torch.tensor([7.0])}
    boxes, masks = Boxes(torch.ones(1, 4)), torch.ones(1, 9, 9)
    instances = Instances(
        (9, 9), pred_boxes=boxes, scores=torch.ones(1), pred_masks=masks, **columns
    )
    fields = Detections.from_instances(instances).fields
    assert {k: v.tolist() for k, v in fields.items()} == {
        "scores": [1],
        "classes": [1],
        "height": [7],
    }
