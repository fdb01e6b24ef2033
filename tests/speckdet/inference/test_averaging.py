"""`augment`: the mean over flips and turns."""

from dataclasses import replace

import numpy as np
import pytest

from speckdet import Detector
from speckdet.inference.backends.averaging import averaged, turns_of
from speckdet.model_files.info import FLIPS
from speckdet.structures.detections import Detections
from support import as_user, squares
from support.models import fitted, quick_config, spot_detector, spots


def rows_of(found):
    rows = np.column_stack([found.boxes, found.scores, found.classes]).round(6)
    return sorted(rows.tolist())


@pytest.mark.parametrize("shape", ["box", "oriented", "point"])
def test_a_network_that_turns_with_its_image_is_left_as_it_is(shape):
    detector = squares.model(shape)
    detector.info = replace(detector.info, flips=list(FLIPS))
    pixels = squares.field(240, 80).pixels[:156]
    plain = detector(pixels, tile=128)
    tiles = detector.network.tiles
    assert rows_of(detector(pixels, tile=128, augment=True)) == rows_of(plain) != []
    assert detector.network.tiles == (1 + 8) * tiles


@pytest.mark.parametrize(("flips", "looks"), [([], 1), (["horizontal"], 2), (FLIPS, 8)])
def test_only_the_flips_that_a_model_learned_are_taken(flips, looks):
    detector = spot_detector(flips=flips)
    detector(spots([(2, 3, 9, 7)], 48, 32), augment=True)
    seen = detector.network.seen
    assert len({(tile.shape, tile.tobytes()) for tile in seen}) == len(seen) == looks
    assert all(tile[3].max() == 240 for tile in seen) == (looks < 8)


def test_a_model_records_its_flips(tmp_path, scenes):
    for overrides, flips in [([], list(FLIPS)), (["data.fit.turning=0"], ["horizontal"])]:
        assert (
            fitted(quick_config("specknet/base", scenes, tmp_path, *overrides)).info.flips == flips
        )


def test_a_score_is_the_mean_over_all_looks_and_a_shape_is_weighted():
    first = Detections([[0, 0, 10, 10], [6, 0, 16, 10], [50, 50, 54, 54]], [0.9, 0.5, 0.8], [0] * 3)
    second = Detections(
        [[6, 0, 16, 10], [2, 0, 12, 10], [50, 50, 54, 54]], [0.5, 0.3, 0.2], [0, 0, 1]
    )
    found = averaged([first, second], 1)
    np.testing.assert_allclose(found.scores, [0.6, 0.5, 0.4, 0.1])
    np.testing.assert_allclose(found.boxes[:, 0], [0.5, 6, 50, 50], atol=1e-9)
    assert len(averaged([Detections(), Detections()], 1)) == 0


@pytest.mark.parametrize(
    ("rows", "mean"),
    [
        ([[9, 9, 20, 6, 88], [9, 9, 20, 6, -86]], [9, 9, 20, 6, -89]),
        ([[9, 9, 12, 10, 10], [9, 9, 11, 10, -76]], [9, 9, 11, 10.5, 12]),
    ],
)
def test_angles_are_averaged_across_their_wrap(rows, mean):
    found = averaged([Detections([row], [0.8], [0]) for row in rows], 1)
    np.testing.assert_allclose(found.rotated, [mean])


def test_a_stored_graph_finds_the_same_in_an_image_that_is_turned():
    detector = Detector.load("airplanes", device="cpu")
    pixels = as_user.apron(as_user.grid(256), 256)[:192]
    found = detector(pixels, resample=False, augment=True)
    assert len(found) and len(found) == pytest.approx(len(detector(pixels, resample=False)), abs=1)
    turn = turns_of(FLIPS)[-2]
    turned = detector(turn.apply(pixels), resample=False, augment=True)
    back = turn.undo(Detections(turned.boxes, turned.scores, turned.classes), pixels)
    np.testing.assert_allclose(rows_of(back), rows_of(found), atol=0.3)
