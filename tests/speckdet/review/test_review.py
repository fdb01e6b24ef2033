"""`Review`, driven by a person who knows the truth."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapely

import speckdet
from speckdet import Review, SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.review.window import StaleWindowError
from support import as_user, squares
from support.squares import correct, counts, go_through

FIELD = squares.field()


@pytest.fixture
def review(tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    return Review(tmp_path / "review", [scene], model=squares.model(), seed=0)


def test_it_starts_at_the_models_count_and_ends_at_the_truth(review):
    found = squares.model()(review.scenes[0].source)
    assert review.estimate()["counts"] == found.counts != counts(FIELD.truth)
    go_through(review, FIELD.truth, 19)
    assert review.estimate()["all"]["low"] is None and review.windows_needed() is None
    go_through(review, FIELD.truth, 11)
    red = review.estimate()["estimates"]["red"]
    assert red["windows"] == 30 and red["low"] < counts(FIELD.truth)["red"] < red["high"]
    assert review.history(name="red")[-1] == red
    assert review.windows_needed(0.9) == 0 < review.windows_needed(0.05) <= 70
    go_through(review, FIELD.truth)
    last = review.estimate()
    assert last["counts"] == counts(FIELD.truth) and last["all"]["low"] == last["all"]["high"]
    assert review.history(name="red")[29] == red


@pytest.mark.parametrize("shape", ["box", "oriented", "point"])
def test_plain_photos_with_each_shape(shape, tmp_path):
    fields = [squares.field(96, count, seed) for seed, count in enumerate([12, 0, 20])]
    for name, each in zip(["a/1.png", "b/1.png", "b/2.png"], fields):
        as_user.picture(tmp_path / "photos" / name, each.pixels)
    review = Review(tmp_path / "review", tmp_path / "photos", model=squares.model(shape))
    assert [scene.name for scene in review.scenes] == ["a/1.png", "b/1.png", "b/2.png"]
    done = go_through(review, [each.truth for each in fields])
    assert {window.proposals.kind for window in done} == {w.labels.kind for w in done} == {shape}
    total = sum(len(each.truth) for each in fields)
    assert Review(tmp_path / "review").estimate()["all"]["total"] == total
    assert as_user.accepted(tmp_path / "review")["shape"] == shape
    assert review.write()[0].name == "counts.csv"


def test_16_bits_in_band_files(tmp_path):
    for band, plane in zip(["red", "green", "blue"], FIELD.pixels[:96, :96].transpose(2, 0, 1)):
        as_user.geotiff(tmp_path / f"in/site_{band}.tif", plane[..., None] * np.uint16(257))
    Review(tmp_path / "review", tmp_path / "in", model=squares.model(), value_scale=1 / 257)
    review = Review(tmp_path / "review")
    assert len(review.scenes) == 1 and len(review.candidates(0)) > 5
    truth = FIELD.truth.centred_in(shapely.box(0, 0, 96, 96))
    go_through(review, truth)
    assert review.estimate()["counts"] == counts(truth)
    assert len(open_dataset(review.folder).split("train")[0].labels) == len(truth)


def test_overlapping_tiles_and_nodata_count_each_object_once(tmp_path):
    pixels = FIELD.pixels[:240].copy()
    pixels[:, 384:] = 0
    as_user.geotiff(tmp_path / "tiles/west.tif", pixels[:, :230])
    as_user.geotiff(tmp_path / "tiles/east.tif", pixels[:, 150:], at=(150, 0), nodata=0)
    review = Review(tmp_path / "review", tmp_path / "tiles", model=squares.model())
    plain = speckdet.predict(squares.model(), tmp_path / "tiles", tmp_path / "map", preview=False)
    assert review.estimate()["counts"] == plain.counts
    truth = FIELD.truth.centred_in(shapely.box(0, 0, 384, 240))
    done = go_through(review, [truth.shift(-150, 0), truth])
    assert review.estimate()["counts"] == counts(truth)
    assert max(window.bounds[0] for window in done if window.scene == 0) < 384 - 150
    with pytest.raises(SpeckDetError, match="Nothing is counted"):
        review.window_at("east.tif", 320, 10)


def test_each_visit_has_its_own_sample_and_total(tmp_path):
    fields = [squares.field(240, count, seed=count) for count in (60, 110)]
    for year, each in zip((2023, 2024), fields):
        as_user.geotiff(tmp_path / f"in/{year}.tif", each.pixels)
    review = Review(tmp_path / "review", tmp_path / "in", model=squares.model(), visits="each")
    truths = [each.truth for each in fields]
    assert [window.visit for window in go_through(review, truths, 4)] == [0, 1, 0, 1]
    assert review.next("count", visit="2024").visit == 1
    go_through(review, truths)
    result = review.estimate()
    assert result["counts"] is None
    assert [visit["counts"] for visit in result["visits"]] == list(map(counts, truths))


def test_zones(tmp_path):
    boxes = {"wide": (0, 0, 400, 470), "narrow": (400, 0, 475, 100), "away": (900, 0, 999, 99)}
    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    aoi = as_user.areas(tmp_path / "zones.geojson", **boxes)
    truths = [FIELD.truth.centred_in(shapely.box(*box).buffer(0.01)) for box in boxes.values()]
    Review(tmp_path / "review", scene, model=squares.model(), aoi=aoi, seed=0)
    aoi.unlink()
    review = Review(tmp_path / "review", seed=0)
    go_through(review, FIELD.truth, 40)
    wide, narrow, away = review.estimate()["visits"][0]["zones"]
    assert wide["all"]["low"] < len(truths[0]) < wide["all"]["high"] and not wide["note"]
    assert narrow["all"]["low"] is None and "too few windows" in narrow["note"]
    assert away["counts"] is None
    go_through(review, FIELD.truth)
    wide, narrow, _ = review.estimate()["visits"][0]["zones"]
    assert [wide["counts"], narrow["counts"]] == [counts(truth) for truth in truths[:2]]
    review.write()
    rows = as_user.count_rows(review.folder, "area")
    assert [row["total"] and float(row["total"]) for row in rows] == [*map(len, truths[:2]), ""]


def test_a_picked_window_counts_exactly_and_is_never_drawn(review):
    before = review.estimate()["all"]["total"]
    window = review.window_at(review.scenes[0].source, 100, 100)
    review.submit(window, [])
    result = review.estimate()
    assert result["all"]["total"] == before - len(window.proposals) < before
    assert (result["windows"], result["picked"], review.frozen) == (0, 1, False)
    assert window.id not in [drawn.id for drawn in go_through(review, FIELD.truth)]


def test_cant_tell_keeps_the_models_count_and_widens_the_interval(review, tmp_path):
    other = review.fresh_copy(tmp_path / "other", seed=0)
    for each in (review, other):
        go_through(each, FIELD.truth, 25)
    window = review.next("count")
    review.submit(window, window.proposals.geometry, window.proposals.names)
    assert other.skip(other.next("count")).state == "skipped"
    sure, unsure = review.estimate()["all"], other.estimate()["all"]
    assert unsure["total"] == pytest.approx(sure["total"], rel=0.01)
    assert unsure["windows"] == sure["windows"]
    assert unsure["low"] < sure["low"] and unsure["high"] > sure["high"]


def test_a_finished_picked_window_cannot_be_skipped(review):
    review.next("count")
    picked = review.submit(review.upcoming()[0], [])
    go_through(review, FIELD.truth, 5)
    with pytest.raises(SpeckDetError, match="was not drawn"):
        review.skip(picked)
    assert review.estimate()["windows"] == 5


def test_undo_and_correcting_again(review):
    first, second = go_through(review, FIELD.truth, 2)
    before = review.estimate()
    review.submit(review.window(first.id), [])
    assert review.estimate() != before
    assert len(review.undo().labels) == len(first.labels) > 0 and review.estimate() == before
    assert review.undo(second).state == "open" and review.next("count").id == second.id
    assert Review(review.folder).undo().id == first.id
    assert review.undo() is None and review.reviewed() == []


def test_a_stale_tab_changes_nothing(review):
    other = Review(review.folder)
    window = review.next("count")
    stale = other.next("count")
    saved = correct(review, window, FIELD.truth)
    with pytest.raises(StaleWindowError):
        other.submit(stale, [])
    go_through(other, FIELD.truth, 1)
    with pytest.raises(StaleWindowError):
        review.undo(saved)
    assert len(review.window(window.id).labels) == len(saved.labels) > 0
    assert review.estimate() == other.estimate()


def test_threads_share_the_work(review):
    def work(each):
        saved = 0
        while window := each.next("count"):
            try:
                correct(each, window, FIELD.truth)
                saved += 1
            except StaleWindowError:
                pass
        return saved

    with ThreadPoolExecutor(3) as pool:
        saved = sum(pool.map(work, [review, review, Review(review.folder)]))
    result = review.estimate()
    assert saved == result["windows"] == 100 and result["counts"] == counts(FIELD.truth)


def test_the_threshold_is_fixed_by_the_first_draw(review):
    review.set_threshold({"red": 0.8})
    found = squares.model()(review.scenes[0].source, threshold=0.8)
    assert Review(review.folder).estimate()["counts"]["red"] == found.counts["red"]
    with pytest.raises(SpeckDetError, match="Set it from"):
        review.set_threshold(0.01)
    assert review.upcoming() == [] and not review.frozen
    review.next("count")
    (second,) = review.upcoming()
    with pytest.raises(SpeckDetError, match="counting has begun"):
        Review(review.folder, threshold=0.3)
    assert review.thresholds == [0.8, 0.5] and go_through(review, FIELD.truth, 2)[1].id == second.id


def test_candidates_and_neighbours_are_those_in_their_bounds(review):
    everything = review.candidates(0)
    assert len(everything) == 300
    box = (30.25, 100.25, 300.25, 222.25)
    assert len(review.candidates(0, box)) == len(everything.centred_in(shapely.box(*box))) > 0
    window = review.window_at(0, 200, 200)
    near = everything.above(review.thresholds).centred_in(
        shapely.box(*window.bounds).buffer(30.25, join_style="mitre")
    )
    assert len(review.around(window, 30.25)) == len(near) - len(window.proposals) > 0


@pytest.mark.parametrize(
    ("geometry", "names", "message"),
    [
        ([[1, 2]], ["red"], "x0, y0, x1, y1"),
        ([[1, 2, 3, np.nan]], ["red"], "x0, y0, x1, y1"),
        ([[1, 2, 3, 4], [1]], ["red", "red"], "x0, y0, x1, y1"),
        ([[5, 2, 3, 4]], ["red"], "no area"),
        ([[1, 2, 3, 4]], None, "one for each object"),
        ([[1, 2, 3, 4]], ["read"], "Did you mean red"),
    ],
)
def test_malformed_objects_are_refused(review, geometry, names, message):
    with pytest.raises(SpeckDetError, match=message):
        review.submit(review.window_at(0, 0, 0), geometry, names)
    assert review.reviewed() == []


def test_a_shipped_model_counts_without_torch(tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", as_user.apron(as_user.grid(240), 240))
    program = """
import sys, speckdet
review = speckdet.Review("review", "scene.tif", model="airplanes", device="cpu")
while window := review.next("count"):
    review.submit(window, window.proposals.geometry)
print(review.estimate()["counts"]["airplane"], "torch" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(as_user.count(scene)), "False"], done.stderr
