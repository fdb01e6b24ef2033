"""A review's folder loses nothing, mixes nothing, and is a data set."""

import errno
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely

import speckdet
from speckdet import Review, SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.review.journal import writing
from support import as_user, squares
from support.squares import correct, go_through

FIELD = squares.field(288, 120)
STORED = Path(__file__).parents[2] / "files/stored"


@pytest.fixture
def scene(tmp_path):
    return as_user.geotiff(tmp_path / "site/scene.tif", FIELD.pixels)


@pytest.fixture
def review(scene):
    review = Review(scene.parent / "review", scene, model=squares.model(), seed=0)
    go_through(review, FIELD.truth, 5)
    return review


def test_reopening_detects_nothing_and_goes_on_with_the_same_window(review, scene):
    model = squares.model()
    for again in (Review(review.folder), Review(review.folder, scene.parent, model=model, seed=1)):
        assert again.estimate() == review.estimate() and again.next().id == review.next().id
    assert model.network.tiles == 0


def test_a_kill_in_the_middle_of_a_line_costs_that_window(review):
    before = review.estimate()
    (last,) = go_through(review, FIELD.truth, 1)
    journal = review.folder / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-30])
    again = Review(review.folder)
    assert again.estimate() == before and again.next().id == last.id
    go_through(again, FIELD.truth, 1)
    assert Review(review.folder).estimate()["windows"] == 6


def test_a_full_disk_is_reported_and_changes_nothing(review, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = review.estimate()
    window = review.next()
    with monkeypatch.context() as patch, pytest.raises(SpeckDetError, match="No space left"):
        patch.setattr(os, "fsync", full)
        correct(review, window, FIELD.truth)
    assert review.estimate() == Review(review.folder).estimate() == before
    assert correct(review, window, FIELD.truth).state == "done"


def test_a_submit_only_adds_a_line(review):
    def contents():
        return {path.name: path.read_bytes() for path in review.folder.glob("[!.]*")}

    before = contents()
    go_through(review, FIELD.truth, 1)
    after = contents()
    assert after.pop("journal.jsonl").removeprefix(before.pop("journal.jsonl")).count(b"\n") == 1
    assert after == before


@pytest.mark.parametrize("change", ["pixel", "place"])
def test_a_changed_scene_is_noticed(review, scene, change):
    pixels = FIELD.pixels.copy()
    pixels[200, 200] += change == "pixel"
    as_user.geotiff(scene, pixels, at=(5, 0) if change == "place" else (0, 0))
    with pytest.raises(SpeckDetError, match="has changed since"):
        go_through(review, FIELD.truth, 1)
    with pytest.raises(SpeckDetError, match=r"scene\.tif is not the scene"):
        Review(review.folder)
    with pytest.raises(SpeckDetError, match="has changed since"):
        open_dataset(review.folder)


def test_another_model_or_reading_is_never_mixed_into_a_sample(review, scene):
    other = as_user.geotiff(scene.with_name("other.tif"), FIELD.pixels, at=(999, 0))
    for inputs, options in [
        (scene, {"model": squares.model(identity="retrained")}),
        (scene, {"zoom": 2}),
        (scene, {"aoi": as_user.areas(scene.with_name("aoi.geojson"), a=(0, 0, 99, 99))}),
        ([scene, other], {}),
    ]:
        with pytest.raises(SpeckDetError, match="no longer be valid"):
            Review(review.folder, inputs, **options)
    assert Review(review.folder).estimate() == review.estimate()


def test_with_nothing_to_lose_it_starts_again(scene, tmp_path):
    first = Review(tmp_path / "review", scene, model=squares.model(), zoom=2)
    second = Review(tmp_path / "review", scene, model=squares.model("point", "other"))
    assert second.next().proposals.kind == "point"
    with pytest.raises(SpeckDetError, match="started again"):
        first.next()


def test_it_may_be_moved_and_its_scene_may_get_overviews(review, scene, tmp_path):
    expected = review.estimate()
    with rasterio.open(scene, "r+") as file:
        file.build_overviews([2])
    moved = Path(shutil.move(scene.parent, tmp_path / "moved"))
    assert Review(moved / "review").estimate() == expected
    apart = shutil.move(moved / "scene.tif", tmp_path / "renamed.tif")
    with pytest.raises(SpeckDetError, match="is not there"):
        Review(moved / "review")
    Review(moved / "review", apart)
    assert Review(moved / "review").estimate() == expected


def test_a_url_has_to_be_named_again_and_its_secret_is_not_stored(scene, tmp_path):
    with as_user.serving(scene.parent) as address:
        url = f"{address}/scene.tif?token=secret"
        review = Review(tmp_path / "review", url, model=squares.model())
        go_through(review, FIELD.truth, 1)
        review.write()
        with pytest.raises(SpeckDetError, match="Pass the inputs again"):
            Review(review.folder)
        assert Review(review.folder, url.replace("secret", "new")).estimate()["windows"] == 1
    files = [path for path in review.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"secret" in path.read_bytes()]


def edit_header(review, edit):
    path = review.folder / "speckdet-review.json"
    header = json.loads(path.read_text())
    edit(header)
    path.write_text(json.dumps(header))


@pytest.mark.parametrize("name", ["item.json", "mosaic.vrt"])
def test_a_file_that_names_a_url_has_to_be_named_again(name, scene, tmp_path):
    requests = []
    with as_user.serving(scene.parent, requests.append) as address:
        url = f"{address}/scene.tif"
        source = tmp_path / name
        if name == "item.json":
            source.write_text(json.dumps({"assets": {"visual": {"href": url}}}))
        else:
            rasterio.shutil.copy(f"/vsicurl/{url}", source, driver="VRT")
        review = Review(tmp_path / "review", source, model=squares.model())
        go_through(review, FIELD.truth, 1)
        requests.clear()
        for opener in (Review, open_dataset):
            with pytest.raises(SpeckDetError, match="Pass the inputs again"):
                opener(review.folder)
        assert not requests
        assert Review(review.folder, source).estimate()["windows"] == 1


@pytest.mark.skipif(os.name == "nt", reason="Only elsewhere do two slashes name a local file.")
@pytest.mark.parametrize("field", ["relative_path", "path", "band_files"])
def test_a_stored_network_share_is_refused(review, scene, field):
    share = f"/{scene}"
    change = {"relative_path": "gone.tif", field: [share] if field == "band_files" else share}
    edit_header(review, lambda header: header["scenes"][0].update(change))
    with pytest.raises(SpeckDetError, match="Pass the inputs again"):
        Review(review.folder)


@pytest.mark.parametrize("option", [{"colour": 1}, {"zoom": "twice"}])
def test_a_damaged_option_is_reported(review, option):
    edit_header(review, lambda header: header["options"].update(option))
    with pytest.raises(SpeckDetError, match=r"speckdet-review\.json is damaged"):
        Review(review.folder)


def test_the_same_command_again_keeps_a_threshold_that_was_set_since(scene):
    def command(threshold):
        return Review(scene.parent / "review", scene, model=squares.model(), threshold=threshold)

    command(0.4).set_threshold(0.7)
    assert command(0.4).thresholds == [0.7, 0.7]
    review = command(0.6)
    assert review.thresholds == [0.6, 0.6]
    review.set_threshold(0.8)
    review.next()
    assert command(0.8).thresholds == command(0.6).thresholds == [0.8, 0.8]
    with pytest.raises(SpeckDetError, match="counting has begun"):
        command(0.4)


def test_the_seed_is_kept_until_the_draw_and_a_copy_has_its_own(review, scene, tmp_path):
    def order(folder):
        return [window.id for window in go_through(Review(folder), FIELD.truth, 5)]

    Review(tmp_path / "closed", scene, model=squares.model(), seed=0).close()
    review.fresh_copy(tmp_path / "twin", seed=0)
    review.fresh_copy(tmp_path / "other")
    expected = [window.id for window in review.reviewed()]
    assert order(tmp_path / "closed") == order(tmp_path / "twin") == expected
    assert order(tmp_path / "other") != expected
    with pytest.raises(SpeckDetError, match="seed is -1"):
        Review(review.folder, seed=-1)


def test_a_line_that_its_writer_takes_back_is_never_read(review):
    journal = review.folder / "journal.jsonl"
    before = journal.read_bytes()
    go_through(Review(review.folder), FIELD.truth, 1)
    with ThreadPoolExecutor(1) as pool:
        with writing(review.folder):
            reading = pool.submit(review.reviewed)
            wait([reading], timeout=0.2)
            journal.write_bytes(before)
        assert len(reading.result()) == 5


def test_a_journal_that_has_lost_lines_is_not_written_to(review):
    window = review.next()
    journal = review.folder / "journal.jsonl"
    shorter = b"".join(journal.read_bytes().splitlines(keepends=True)[:-1])
    journal.write_bytes(shorter)
    with pytest.raises(SpeckDetError, match="has lost lines"):
        review.skip(window)
    assert journal.read_bytes() == shorter and Review(review.folder).estimate()["windows"] == 4


def test_other_folders_and_later_versions_are_refused(review, scene):
    with pytest.raises(SpeckDetError, match="holds other files"):
        Review(scene.parent, scene, model=squares.model())
    with pytest.raises(SpeckDetError, match="files or URLs"):
        Review(scene.parent / "new", FIELD.pixels, model=squares.model())
    with pytest.raises(SpeckDetError, match="holds no review"):
        Review(scene.parent)
    header = review.folder / "speckdet-review.json"
    header.write_text(header.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(SpeckDetError, match="Upgrade"):
        Review(review.folder)


def test_detection_shows_its_progress_and_resumes(tmp_path):
    for name in "abc":
        as_user.picture(tmp_path / f"in/{name}.png", FIELD.pixels)
    model = squares.model()
    find = model.network._find
    reached, go_on = threading.Event(), threading.Event()

    def held_up(tile):
        if model.network.tiles == 2:
            reached.set()
            go_on.wait()
        return find(tile)

    model.network._find = held_up
    review = Review(tmp_path / "review", tmp_path / "in", model=model, wait=False)
    assert reached.wait(60) and not review.wait(0)
    assert review.progress()[:3] == (False, pytest.approx(1 / 3), 1)
    assert [len(review.candidates(scene)) for scene in range(3)] == [120, 0, 0]
    review._session._detection.stop.set()
    go_on.set()
    review.close()
    model = squares.model()
    again = Review(tmp_path / "review", model=model, wait=False)
    assert again.wait() and again.progress().ready and model.network.tiles == 1
    assert [len(again.candidates(scene)) for scene in range(3)] == [120] * 3


def test_only_finished_windows_are_labelled_ground(review, scene):
    review.skip(review.next())
    go_through(review, FIELD.truth, 1)
    review.undo()
    done = [window for window in review.reviewed() if window.state == "done"]
    dataset = open_dataset(review.folder)
    (sample,) = dataset.split("train")
    assert dataset.classes == squares.CLASSES and sample.path == scene and len(done) == 5
    assert sample.area.equals(shapely.union_all([shapely.box(*w.bounds) for w in done]))
    boxes = np.vstack([window.labels.boxes for window in done])
    assert sorted(sample.labels.boxes.tolist()) == sorted(boxes.tolist())
    scores = speckdet.evaluate(squares.model(), review.folder)
    found = sum(len(window.proposals) for window in done)
    assert scores["count_error"] == pytest.approx(100 * (found / len(boxes) - 1), abs=0.1)


@pytest.mark.trains
def test_a_model_trains_on_it(review, tmp_path):
    go_through(review, FIELD.truth, 15)
    speckdet.train(review.folder, tmp_path / "run", overrides=as_user.QUICK)
    assert speckdet.Detector.load(tmp_path / "run").classes == squares.CLASSES


def test_a_stored_review_opens_whole(tmp_path):
    """It has zones, a changed threshold, a picked window, a skipped one and one taken back."""
    expected = json.loads((STORED / "review-1.json").read_text())
    folder = shutil.copytree(STORED / "review-1", tmp_path / "review-1")
    shutil.copy(STORED / "review-1.tif", tmp_path)
    review = Review(folder)
    done = [window for window in review.reviewed() if window.state == "done"]
    assert {str(window.id): window.labels.boxes.tolist() for window in done} == expected["labels"]
    assert review.next().id == expected["next"] and review.thresholds == [0.45, 0.5]
    result = review.estimate()
    for name, figure in expected["estimates"].items():
        assert result["estimates"][name] == pytest.approx(figure, rel=0.01)
    assert [zone["name"] for zone in result["visits"][0]["zones"]] == ["north", "south"]
    (sample,) = open_dataset(folder).split("train")
    assert len(sample.labels) == sum(map(len, expected["labels"].values()))
