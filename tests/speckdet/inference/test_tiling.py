"""Tiles, seams, nodata and resampling, around a network that makes no mistakes."""

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.inference.tiling import Seams, in_parts, merge, plan_tiles, to_scene
from speckdet.structures.detections import Detections
from support.datasets import write_raster
from support.models import BrightSpots, spot_detector, spots

DEEP = Scaling(4, None, [0.0] * 4, [30_000.0] * 4)


def boxes_of(found):
    return sorted(map(tuple, found.boxes.tolist()))


@given(
    st.integers(1, 3000),
    st.integers(1, 300),
    st.integers(128, 1100),
    st.sampled_from([0, 20, 32, 96]),
)
def test_tiles_cover_the_image_without_padding(width, height, size, overlap):
    covered = np.zeros((height, width), bool)
    for window, _, _ in plan_tiles(width, height, size, overlap):
        assert covered[window.slices].shape == (window.height, window.width)
        assert max(window.width, window.height) <= size and window.x % 32 == window.y % 32 == 0
        covered[window.slices] = True
    assert covered.all()


@given(st.integers(0, 10**6), st.integers(25, 500), st.integers(25, 500), st.integers(64, 300))
def test_every_object_is_found_once_and_whole(seed, width, height, tile):
    rng, boxes = np.random.default_rng(seed), []
    for x in range(0, width - 24, 25):
        for y in range(0, height - 24, 25):
            w, h = rng.integers(2, 21, 2)
            left, top = x + rng.integers(25 - w), y + rng.integers(25 - h)
            boxes.append((left, top, left + w, top + h))
    assert boxes_of(spot_detector()(spots(boxes, width, height), tile=tile)) == sorted(boxes)


@pytest.mark.parametrize("zoom", [None, 2])
def test_an_extra_field_survives_tiling_and_merging(zoom):
    def network(tiles, threshold):
        found = BrightSpots()(tiles, threshold)
        centres = (part.centres.astype(int).T for part in found)
        return [f.with_fields(shade=t[y, x, 0]) for f, t, (x, y) in zip(found, tiles, centres)]

    image, detector = np.zeros((200, 300, 3), np.uint8), spot_detector()
    for shade, (x, y) in enumerate(np.ndindex(12, 8), start=150):
        image[25 * y : 25 * y + 12, 25 * x : 25 * x + 12] = shade
    detector.network, network.batch_pixels, network.threads = network, 0, 2
    found = detector(image, tile=96, zoom=zoom)
    x, y = found.centres.astype(int).T
    assert sorted(found.shade) == list(range(150, 246)) and (image[y, x, 0] == found.shade).all()


@pytest.mark.parametrize("shift", [-1.5, 1.5])
def test_tiles_that_disagree_on_an_objects_side_of_the_seam(shift):
    tiles = plan_tiles(160, 64, 96, 32)
    box = np.array([[75.0, 10, 85, 20]])  # centred on the seam, at 80
    parts = []
    for tile, error, score in zip(tiles, (shift, -shift), (0.6, 0.9)):
        found = Detections(box + [error - tile.window.x, 0] * 2, np.array([score]), np.array([0]))
        parts.append((tile, to_scene(found, tile)))
    assert merge(parts, 2.5).scores.tolist() == [0.9]


@pytest.mark.parametrize(("apart", "count"), [(5, 1), (7, 2)])
def test_points_at_a_seam_are_kept_as_far_apart_as_within_a_tile(apart, count):
    left, right = plan_tiles(160, 64, 96, 32)
    found = [
        Detections(np.array([[x, 9.0]]), np.ones(1), np.zeros(1, int)) for x in (77, 77 + apart)
    ]
    assert len(merge([(left, found[0]), (right, found[1])], point_gap=6)) == count


def test_a_scene_is_read_by_windows_and_nodata_finds_nothing(tmp_path, monkeypatch):
    pixels = spots([(10, 10, 20, 20), (190, 50, 198, 58)], 900, 128)
    pixels[:, 200:] = 255
    windows, read = [], RasterScene.read
    monkeypatch.setattr(
        RasterScene, "read", lambda self, w, bands: windows.append(w) or read(self, w, bands)
    )
    detector = spot_detector()
    found = detector(write_raster(tmp_path / "a.tif", pixels, nodata=255), tile=128)
    assert boxes_of(found) == [(10, 10, 20, 20), (190, 50, 198, 58)]
    assert max(window.width for window in windows) <= 128
    assert len(detector.network.seen) < len(windows) / 2


@pytest.mark.parametrize("factor", [2, 0.5, 1.1])
def test_a_scene_is_resampled_to_the_models_resolution(factor, tmp_path):
    boxes = [(x, 40, x + 8, 52) for x in range(4, 590, 22)]
    path = write_raster(
        tmp_path / "a.tif",
        spots(boxes, 600, 96),
        transform=rasterio.Affine(factor, 0, 5e5, 0, -factor, 0),
    )
    detector = spot_detector(resolution=1.0)
    np.testing.assert_allclose(boxes_of(detector(path, tile=256)), boxes, atol=0.6)
    assert {tile.shape[0] for tile in detector.network.seen} == {
        96 if factor == 1.1 else 96 * factor
    }


@pytest.mark.parametrize("zoom", [0.25, 2])
def test_a_zoom_changes_what_the_network_sees_but_not_the_boxes(zoom):
    detector, boxes = spot_detector(), [(40, 80, 80, 104), (200, 16, 232, 48)]
    assert boxes_of(detector(spots(boxes, 256, 128), zoom=zoom)) == boxes
    assert [tile.shape[:2] for tile in detector.network.seen] == [(128 * zoom, 256 * zoom)]


@pytest.mark.parametrize("zoom", [0, -1, 25, float("nan")])
def test_a_senseless_zoom_is_refused(zoom):
    with pytest.raises(SpeckDetError, match="zoom"):
        spot_detector()(spots([], 64, 64), zoom=zoom)


def test_a_scene_far_too_coarse_is_refused(tmp_path):
    path = write_raster(tmp_path / "a.tif", spots([(1, 1, 5, 5)], 32, 32))
    with pytest.raises(SpeckDetError, match="--native-resolution"):
        spot_detector(resolution=0.01)(path)
    assert len(spot_detector(resolution=0.01)(path, resample=False)) == 1


def deep(gain=1.0, bands=4, dtype="uint16"):
    return spots([(5, 5, 15, 15)], 64, 64, bands, dtype, 2000 * gain, 28_000 * gain)


@pytest.mark.parametrize(
    ("scaling", "image", "message", "remedy"),
    [
        (DEEP, deep(bands=6), "--bands 1,2,3,4", {"bands": [3, 2, 1, 6]}),
        (DEEP, deep(gain=0.15), "--value-scale", {"value_scale": 6.55}),
        (DEEP, deep(gain=1 / 65535, dtype="float32"), "--value-scale", {"value_scale": 65535}),
        (DEEP, deep(gain=1 / 120, dtype="uint8"), "--value-scale", {"value_scale": 120}),
        (Scaling(), deep(bands=3), "8-bit values", {"value_scale": 1 / 120}),
        (Scaling(), deep(gain=1 / 120, dtype="uint8"), "--bands 1,2,3", {"bands": [1, 2, 3]}),
    ],
)
def test_imagery_that_does_not_fit_says_what_to_pass(scaling, image, message, remedy):
    detector = spot_detector(scaling=scaling)
    with pytest.raises(SpeckDetError, match=message):
        detector(image)
    assert boxes_of(detector(image, **remedy)) == [(5, 5, 15, 15)]


def test_a_model_of_decibels_takes_decibels_and_refuses_linear_values():
    detector = spot_detector(scaling=Scaling(1, None, [-25.0], [-2.0]))
    scene = spots([(8, 8, 16, 16)], 64, 64, bands=1, dtype=np.float32, dark=-20, bright=-2)
    assert detector(scene).boxes.tolist() == [[8, 8, 16, 16]]
    with pytest.raises(SpeckDetError, match="model's scale, or 1"):
        detector(10 ** (scene / 10))


def test_empty_sea_is_not_stretched_into_ships():
    scene = np.random.default_rng(0).integers(1500, 2500, (128, 600, 4)).astype("uint16")
    scene[:64, :64] = deep()
    assert len(spot_detector(scaling=DEEP)(scene, tile=128)) == 1


def test_the_default_threshold_is_the_models_own():
    image, strict = spots([(5, 5, 9, 9)], 32, 32), spot_detector(thresholds=[0.95])
    assert (len(strict(image)), len(strict(image, threshold=0.9))) == (0, 1)


def test_a_very_fine_scene_is_shrunk_while_it_is_read(monkeypatch):
    monkeypatch.setattr("speckdet.inference.reading.MAX_WINDOW", 256)
    image, boxes = (
        np.full((1500, 2000, 1), 20, np.uint8),
        [(200, 300, 300, 400), (1500, 1000, 1620, 1100)],
    )
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 240
    hidden = np.ma.masked_array(
        image, np.broadcast_to(np.arange(2000)[:, None] > 1900, image.shape)
    )
    np.testing.assert_allclose(boxes_of(spot_detector()(hidden, zoom=0.1, tile=128)), boxes, atol=6)


def test_a_tile_with_more_objects_than_the_models_limit_is_counted_in_full():
    boxes = [(x, y, x + 2, y + 2) for x in range(0, 400, 6) for y in range(0, 300, 6)]
    detector = spot_detector(architecture={"heads": [{"max_detections": 1000}]})
    find = detector.network._find
    detector.network._find = lambda tile: find(tile)[:1000]
    assert len(detector(spots(boxes, 400, 300))) == len(boxes) > 3000


@pytest.mark.parametrize(("gap", "count"), [(2, 2), (6, 1)])
def test_the_parts_of_a_tile_merge_points_by_the_models_gap(gap, count):
    # The seam is at x = 128. Each part sees the one object 2 px on its own side of that.
    seen = iter([[[126.0, 20]], [[130.0 - 96, 20]]])
    pixels = np.zeros((40, 256, 3))
    found = in_parts(lambda _: Detections(next(seen), [0.9], [0]), pixels, 160, Seams(64, gap))
    assert len(found) == count
