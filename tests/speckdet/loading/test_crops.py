from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet.data.dataset import Sample
from speckdet.data.opening import open_dataset
from speckdet.fitting.anchors import fit_anchor_shapes, fit_anchor_sizes
from speckdet.fitting.objects import TrainingObjects
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.view import InputSpec, view_of
from speckdet.loading.augment import Augmentation
from speckdet.loading.crops import CropSampler
from speckdet.loading.ending import PlainEnding
from speckdet.loading.image_cache import ImageCache
from speckdet.loading.variety import Variety
from speckdet.structures.labels import Labels
from support.datasets import write, write_image
from support.models import spots, views

TURNS = {"flip_horizontal": 0.5, "flip_vertical": 0.5, "transpose": 0.5}


def samples_of(root, images):
    """`images` maps a name to its size and its rows of box, class and difficult."""
    for name, ((width, height), rows) in images.items():
        write_image(
            root / f"{name}.png", spots([row[:4] for row in rows], width, height, dark=len(name))
        )
        write(
            root / f"{name}.txt",
            "".join(
                f"{a} {b} {c} {b} {c} {d} {a} {d} {k} {hard}\n" for a, b, c, d, k, hard in rows
            ),
        )
    return open_dataset(root).split("train")


def sampler(samples, size=64, object_share=0.0, mosaic=0.0, megabytes=10, **augmentation):
    images = ImageCache(views(samples), megabytes)
    images.reserve()
    return CropSampler(samples, images, 0, size, object_share, mosaic, Augmentation(**augmentation))


@pytest.fixture(scope="module")
def dotted(tmp_path_factory):
    rows = [
        (x, y, x + 2 + x % 7, y + 2, "dot", 0) for x in range(7, 190, 21) for y in range(5, 140, 17)
    ]
    rows += [(x, y, x + 9, y + 5, "dot", 0) for x in range(17, 190, 42) for y in range(11, 140, 34)]
    return samples_of(
        tmp_path_factory.mktemp("dots"),
        {"big": ((200, 150), rows), "small": ((40, 30), [(9, 9, 11, 11, "dot", 0)])},
    )


@given(position=st.integers(0, 10**6), mosaic=st.sampled_from([0, 1]))
def test_boxes_stay_on_their_pixels(dotted, position, mosaic):
    crop = sampler(dotted, object_share=0.5, mosaic=mosaic, **TURNS)(position)
    assert len(crop.labels.boxes)
    for x0, y0, x1, y1 in crop.labels.boxes.astype(int):
        assert (crop.pixels[y0:y1, x0:x1] == 240).all()


@given(position=st.integers(0, 10**6))
def test_a_2_px_box_survives_every_augmentation(dotted, position):
    crop = sampler(
        dotted[1:], size=96, scale=0.5, brightness=0.2, contrast=0.2, colour=0.1, **TURNS
    )(position)
    ((x0, y0, x1, y1),) = crop.labels.pixel_bounds
    y, x = np.unravel_index(crop.pixels.sum(axis=2).argmax(), crop.pixels.shape[:2])
    assert x0 <= x < x1 and y0 <= y < y1
    assert 1.25 < crop.labels.sides.min() <= crop.labels.sides.max() < 3.01


@given(position=st.integers(0, 10**6), mosaic=st.sampled_from([0, 1]))
def test_an_extra_field_stays_with_its_object(position, mosaic):
    """Each object is painted in a shade of its own, which it also carries as a field."""
    boxes = [(x, y, x + 9, y + 7) for x in range(3, 140, 20) for y in range(4, 110, 20)]
    shades, pixels = np.arange(len(boxes)) + 200, np.zeros((120, 150, 3), np.uint8)
    for (x0, y0, x1, y1), shade in zip(boxes, shades):
        pixels[y0:y1, x0:x1] = shade
    labels = Labels(boxes, shade=shades)
    sample = Sample(open_scene(pixels), 1, "", labels, labels)
    crop = sampler([sample], object_share=0.5, mosaic=mosaic, **TURNS)(position)
    x, y = crop.labels.centres.astype(int).T
    assert len(x) and crop.pixels[y, x, 0].tolist() == crop.labels.shade.tolist()


def test_a_crop_depends_only_on_its_position(dotted):
    held, from_file = (
        sampler(dotted, mosaic=0.5, scale=0.3, colour=0.1, megabytes=mb) for mb in (10, 0)
    )
    backwards = [from_file(position) for position in reversed(range(30))]
    for position, expected in enumerate(reversed(backwards)):
        pixels, labels = held(position)
        np.testing.assert_equal((pixels, vars(labels)), (expected.pixels, vars(expected.labels)))


def test_an_epoch_covers_every_image_and_shrinks_none(tmp_path):
    crops = sampler(
        samples_of(
            tmp_path, {"a": ((192, 128), [(9, 9, 19, 19, "dot", 0)]), "empty": ((64, 64), [])}
        )
    )
    epoch = [crops(position) for position in range(crops.epoch_length)]
    assert Counter(crop.pixels.min() for crop in epoch) == {len("a"): 6, len("empty"): 1}
    assert {crop.pixels.shape for crop in epoch} == {(64, 64, 3)}


def test_a_rare_object_in_a_large_scene_is_seen(tmp_path):
    common = [
        (x, y, x + 4, y + 4, "common", 0) for x in range(0, 200, 20) for y in range(0, 200, 20)
    ]
    crops = sampler(
        samples_of(tmp_path, {"a": ((2000, 2000), [*common, (1500, 1500, 1504, 1504, "rare", 0)])}),
        object_share=0.8,
        megabytes=20,
    )
    assert sum(1 in crops(position).labels.classes for position in range(500)) == pytest.approx(
        500 * 0.8 / 11, rel=0.35
    )


def test_ignored_regions_are_not_shown_as_background(tmp_path):
    crop = sampler(
        samples_of(
            tmp_path, {"a": ((64, 64), [(5, 5, 30, 30, "dot", 1), (10, 10, 14, 14, "dot", 0)])}
        )
    )(0)
    assert crop.labels.boxes.tolist() == [[10, 10, 14, 14]]
    np.testing.assert_array_equal(crop.pixels, spots([(10, 10, 14, 14)], 64, 64, dark=1))


def test_anchors_follow_the_data():
    shapes = [[3, 6], [10, 8], [20, 40], [50, 30]]
    jittered = np.repeat(shapes, 100, axis=0) * np.random.default_rng(0).uniform(
        0.95, 1.05, (400, 2)
    )
    np.testing.assert_allclose(
        fit_anchor_shapes(TrainingObjects(jittered), 2, 2), np.reshape(shapes, (2, 2, 2)), rtol=0.02
    )
    assert fit_anchor_sizes(TrainingObjects(np.full((1, 2), 10.0)), 2, 2) == [[10, 13], [16.9, 22]]


@pytest.mark.slow
@given(
    position=st.integers(0, 10**6), zoom=st.sampled_from([1, 0.4]), bands=st.sampled_from([3, 5])
)
def test_turned_and_pasted_objects_are_where_their_boxes_say(position, zoom, bands):
    centres = [(x, y) for x in range(30, 400, 60) for y in range(30, 300, 60)]
    y, x = np.mgrid[:300, :400] + 0.5
    discs = sum(np.hypot(x - a, y - b) < 10 for a, b in centres)
    pixels = (114 + 120 * discs).astype(np.uint8)[..., None].repeat(bands, 2)
    labels = Labels([(a - 10, b - 10, a + 10, b + 10) for a, b in centres])
    sample = Sample(open_scene(pixels), 1, "", labels, labels)
    view = view_of(sample.scene, InputSpec(Scaling(bands)), ReadOptions(zoom=zoom))
    variety = Variety(Augmentation(scale=0.3, rotation=1), paste=4, overlay=0, views=[1, 2])
    crops = CropSampler(
        [sample], ImageCache([view], 10), 0, 96, 0.5, 0, Augmentation(**TURNS), variety
    )
    crops.plan_for(1000)
    pixels, labels = crops(position)
    whole = labels[(labels.corners > 0).all(axis=(1, 2)) & (labels.corners < 96).all(axis=(1, 2))]
    y, x = np.mgrid[:96, :96] + 0.5
    for (a, b), (width, _) in zip(whole.centres, whole.sides):
        weights = (pixels[..., -1] - 114) / 120 * (np.hypot(x - a, y - b) < width / 2 + 0.7)
        assert np.average([x - a, y - b], (1, 2), weights) == pytest.approx([0, 0], abs=0.35)
        assert weights.sum() == pytest.approx(np.pi * width**2 / 4, rel=0.25)
    assert (labels.box_weights == 0.5).all()


def test_variety_grows_with_how_often_the_data_is_seen():
    variety = Variety(Augmentation(), paste=1, overlay=1, views=[4, 100])
    assert [variety.share(crops, 10) for crops in (20, 200, 5000)] == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(
    ("views_each", "least_objects", "plain_from"), [(100, 1, 30), (4, 1, 36), (100, 2, 40)]
)
def test_the_last_crops_of_a_run_are_windows_of_the_image(views_each, least_objects, plain_from):
    pixels = np.random.default_rng(0).integers(1, 255, (60, 60, 3), np.uint8)
    labels = Labels([(20, 20, 25, 23)])
    samples = [Sample(open_scene(pixels), 1, "", labels, labels)]
    augmentation = Augmentation(scale=0.3, noise=1, **TURNS)
    ending = PlainEnding(0.25, views_each, least_objects)
    images = ImageCache(views(samples), 10)
    crops = CropSampler(samples, images, 0, 16, 1, 0, augmentation, ending=ending)
    crops.plan_for(40)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (16, 16, 3))
    is_plain = [(windows == crops(step).pixels).all(axis=(3, 4, 5)).any() for step in range(40)]
    assert is_plain == [step >= plain_from for step in range(40)]


def test_the_last_crops_keep_their_colours_changing_and_their_zoom():
    labels = Labels([(20, 20, 25, 23)])
    samples = [Sample(open_scene(np.full((60, 60, 3), 100, np.uint8)), 1, "", labels, labels)]
    augmentation = Augmentation(scale=0.3, zoom=2, brightness=0.3, **TURNS)
    images = ImageCache(views(samples), 10)
    crops = CropSampler(samples, images, 0, 96, 1, 0, augmentation, ending=PlainEnding(1, 100, 1))
    crops.plan_for(10)
    last = [crops(step) for step in range(10)]
    assert len({int(crop.pixels[0, 0, 0]) for crop in last}) > 5
    assert {tuple(crop.labels.sides[0]) for crop in last} == {(10, 6)}
    crops.mosaic = 1
    assert len(np.unique(crops(0).pixels)) > 1  # Each piece has its own brightness.
