"""The windowed matchers against the full matrix of objects and anchors."""

import math

import numpy as np
import pytest
import torch
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator
from detectron2.structures import Boxes
from hypothesis import given, settings
from hypothesis import strategies as st

from dcedet import Curriculum, DotDMatcher, IoUMatcher, NDDMMatcher, NWDRKAMatcher, RFLAMatcher
from dcedet.matching.windowed import AnchorGrid
from support.models import random_boxes

WIDTH, HEIGHT = 80, 56


def layout(sizes=(8, 16, 32), ratios=(0.5, 1, 2), offset=0.5):
    strides = [4, 8, 16]
    generator = DefaultAnchorGenerator(
        sizes=[[size] for size in sizes], aspect_ratios=ratios, strides=strides, offset=offset
    )
    shapes = [(math.ceil(HEIGHT / stride), math.ceil(WIDTH / stride)) for stride in strides]
    # Centres and sides in float64, since Detectron2's float32 corners would break the ties.
    anchors = np.array(
        [
            ((x + offset) * stride, (y + offset) * stride, 2 * cell[2], 2 * cell[3])
            for stride, (rows, columns), cells in zip(strides, shapes, generator.cell_anchors)
            for y in range(rows)
            for x in range(columns)
            for cell in cells.tolist()
        ]
    )
    theirs = Boxes.cat(generator([torch.empty(0, 0, *shape) for shape in shapes])).tensor
    np.testing.assert_allclose(anchors[:, :2] - anchors[:, 2:] / 2, theirs[:, :2], atol=1e-4)
    return generator, shapes, anchors


def sides_and_offsets(boxes, anchors):
    x0, y0, x1, y1 = boxes.T[..., None]
    xa, ya, wa, ha = anchors.T
    return xa - (x0 + x1) / 2, ya - (y0 + y1) / 2, wa, ha, x1 - x0, y1 - y0


def dense_nddm(boxes, anchors, alpha, root=True):
    dx, dy, wa, ha, wg, hg = sides_and_offsets(boxes, anchors)
    w = dx**2 + dy**2 + ((wa - wg) ** 2 + (ha - hg) ** 2) / 4
    kl = 2 * dx**2 / wg**2 + 2 * dy**2 / hg**2 + (wa**2 / wg**2 + ha**2 / hg**2) / 2
    kl += np.log(wg / wa) + np.log(hg / ha) - 1
    return np.exp(-(alpha * (np.sqrt(w) if root else w) + (1 - alpha) * kl) / 12.7)


def dense_iou(boxes, anchors):
    dx, dy, wa, ha, wg, hg = sides_and_offsets(boxes, anchors)
    across = np.minimum(dx + wa / 2, wg / 2) - np.maximum(dx - wa / 2, -wg / 2)
    down = np.minimum(dy + ha / 2, hg / 2) - np.maximum(dy - ha / 2, -hg / 2)
    shared = across.clip(0) * down.clip(0)
    return shared / (wa * ha + wg * hg - shared)


def dense_labels(similarity, low=0.3, high=0.7, floor=0.3):
    labels, matches = np.zeros((2, similarity.shape[1]), int)
    if len(similarity):
        similarity = similarity.round(12)  # What is tied in exact arithmetic stays tied.
        best = similarity.max(axis=0)
        labels[best >= low], labels[best >= high] = -1, 1
        matches[best >= high] = similarity.argmax(axis=0)[best >= high]
        claims = {}
        for owner, row in enumerate(similarity):
            if row.max() >= floor and row.max() > claims.get(row.argmax(), 0):
                claims[row.argmax()] = row.max()
                labels[row.argmax()], matches[row.argmax()] = 1, owner
    return matches, labels


@st.composite
def scenes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    sides = draw(st.sampled_from([(2, 8), (2, 32), (30, 400)]))
    boxes = random_boxes(rng, draw(st.sampled_from([0, 1, 5, 40])), (WIDTH, HEIGHT), sides)
    if draw(st.booleans()):  # On whole pixels, and some twice, so that there are ties.
        boxes = np.vstack([boxes, boxes[:3]]).round()
    return boxes


layouts = st.builds(
    layout,
    st.sampled_from([(8, 16, 32), (32, 64, 128)]),
    st.sampled_from([(1,), (0.5, 1, 2)]),
    st.sampled_from([0, 0.5]),
)


def assert_same(matcher, similarity, images, anchor_layout, **limits):
    assert_labels(
        matcher, lambda b, a: dense_labels(similarity(b, a), **limits), images, anchor_layout
    )


def assert_labels(matcher, reference, images, anchor_layout):
    generator, shapes, anchors = anchor_layout
    matches, labels = matcher(AnchorGrid.of(generator, shapes), [torch.tensor(b) for b in images])
    first = 0
    for boxes, own_matches, own_labels in zip(images, matches.numpy(), labels.numpy()):
        expected_matches, expected_labels = reference(boxes, anchors)
        np.testing.assert_array_equal(own_labels, expected_labels)
        np.testing.assert_array_equal(
            own_matches, np.where(own_labels == 1, expected_matches + first, 0)
        )
        first += len(boxes)


@pytest.mark.parametrize("alpha", [0, 0.3, 0.85, 1])
@settings(max_examples=60)
@given(images=st.lists(scenes(), min_size=1, max_size=3), anchors=layouts, root=st.booleans())
def test_nddm_gives_the_dense_labels(alpha, images, anchors, root):
    assert_same(
        NDDMMatcher(alpha, root=root), lambda b, a: dense_nddm(b, a, alpha, root), images, anchors
    )


@given(boxes=scenes(), anchors=layouts)
def test_nddm_with_a_floor_of_its_own(boxes, anchors):
    matcher = NDDMMatcher(0.5, thresholds=(0.6, 0.75), floor=0.05)
    assert_same(
        matcher,
        lambda b, a: dense_nddm(b, a, 0.5),
        [boxes],
        anchors,
        low=0.6,
        high=0.75,
        floor=0.05,
    )


@settings(max_examples=100)
@given(images=st.lists(scenes(), min_size=1, max_size=2), anchors=layouts)
def test_iou_gives_the_dense_labels(images, anchors):
    # Whole-pixel boxes can have an IoU of exactly 0.3, where rounding would decide.
    limits = {"low": 0.3001, "high": 0.7001, "floor": 0.3001}
    assert_same(IoUMatcher((0.3001, 0.7001)), dense_iou, images, anchors, **limits)


@pytest.mark.parametrize("matcher", [NDDMMatcher(0.5), IoUMatcher()])
def test_an_object_near_no_anchor_makes_none_positive(matcher):
    generator, shapes, _ = layout()
    _, labels = matcher(AnchorGrid.of(generator, shapes), [torch.tensor([[900.0, 900, 906, 906]])])
    assert not labels.any()


def test_autocast_changes_no_label():
    generator, shapes, _ = layout()
    grid, boxes = AnchorGrid.of(generator, shapes), random_boxes(np.random.default_rng(0), 30, 56)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = NDDMMatcher(0.5)(grid, [torch.tensor(boxes).float()])
    torch.testing.assert_close(mixed, NDDMMatcher(0.5)(grid, [torch.tensor(boxes).float()]))


@pytest.mark.cuda
def test_a_gpu_gives_the_same_labels():
    generator, shapes, _ = layout()
    boxes = torch.tensor(random_boxes(np.random.default_rng(0), 200, 56))
    expected = NDDMMatcher(0.5)(AnchorGrid.of(generator, shapes), [boxes])
    found = NDDMMatcher(0.5)(AnchorGrid.of(generator.cuda(), shapes), [boxes.cuda()])
    torch.testing.assert_close(found, expected, check_device=False)


@pytest.mark.parametrize("epoch", [1, 2, 7, 12])
def test_the_curricula_follow_their_equations(epoch, storage):
    linear = (0.85**2 - 0.3**2) / 11 * (epoch - 1) + 0.3**2
    exponential = 2 ** ((math.log2(0.85) - math.log2(0.3)) / 11 * (epoch - 1) + math.log2(0.3))
    for storage.iter in (100 * epoch - 100, 100 * epoch - 1):
        for shape, alpha in {
            "linear": linear,
            "root": linear**0.5,
            "exponential": exponential,
        }.items():
            assert Curriculum(1200, 12, shape)() == pytest.approx(alpha)


def test_curricula_of_one_epoch_and_in_reverse():
    assert Curriculum(100, epochs=1).at(99) == pytest.approx(0.3)
    assert Curriculum(1).at(0) == pytest.approx(0.3)
    assert [Curriculum(9, start=0.85, end=0.3).at(step) for step in (0, 8)] == pytest.approx(
        [0.85, 0.3]
    )


def by_rank(distances, negative_beyond, best, positive_within=-1, floor=np.inf):
    """One object after the other, over the full matrix."""
    labels, matches = np.zeros((2, distances.shape[1]), int)
    if len(distances):
        least = distances.min(axis=0)
        labels[least <= negative_beyond], labels[least <= positive_within] = -1, 1
        matches[:] = distances.argmin(axis=0)
    for owner, row in enumerate(distances):
        taken = (row <= np.sort(row)[best - 1] + 1e-9) & (row <= floor)
        labels[taken], matches[taken] = 1, owner
    return matches, labels


def dense_dotd(boxes, anchors):
    dx, dy, *_ = sides_and_offsets(boxes, anchors)
    far, near = -12.7 * np.log([0.3, 0.7])
    return by_rank(np.sqrt(dx**2 + dy**2), far, 1, positive_within=near, floor=far)


def dense_nwd_rka(boxes, anchors):
    dx, dy, wa, ha, wg, hg = sides_and_offsets(boxes, anchors)
    distances = np.sqrt(dx**2 + dy**2 + ((wa - wg) ** 2 + (ha - hg) ** 2) / 4)
    return by_rank(distances, -12.7 * np.log(0.3), 2)


def dense_rfla(boxes, anchors):
    def kl(anchors):
        dx, dy, wa, ha, wg, hg = sides_and_offsets(boxes, anchors)
        spread = (wa**2 / wg**2 + ha**2 / hg**2) / 2 + np.log(wg / wa) + np.log(hg / ha) - 1
        return 2 * dx**2 / wg**2 + 2 * dy**2 / hg**2 + spread

    first, second = by_rank(kl(anchors), -1, 3), by_rank(kl(anchors * [1, 1, 0.9, 0.9]), 0.25, 1)
    return [np.where(first[1] == 1, a, b) for a, b in zip(first, second)]


@pytest.mark.parametrize(
    ("matcher", "reference"),
    [(DotDMatcher(), dense_dotd), (NWDRKAMatcher(), dense_nwd_rka), (RFLAMatcher(), dense_rfla)],
)
@settings(max_examples=60)
@given(images=st.lists(scenes(), min_size=1, max_size=3), anchors=layouts)
def test_the_baselines_give_the_dense_labels(matcher, reference, images, anchors):
    assert_labels(matcher, reference, images, anchors)
