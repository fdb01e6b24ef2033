"""Teaching through `Review`."""

import json
import queue
import shutil
from pathlib import Path

import numpy as np
import pytest

from speckdet import Detector, Review, SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.files import digest
from speckdet.model_files.lookup import find_model
from speckdet.review.teaching.coach import Coach
from support import as_user, discs, squares

PIXELS, TRUTH = discs.field()
STORED = Path(__file__).parents[3] / "files/stored"


@pytest.fixture
def scene(tmp_path):
    return as_user.geotiff(tmp_path / "scene.tif", PIXELS)


def test_without_a_model_it_is_told_what_to_look_for_until_a_window_is_saved(scene, tmp_path):
    review = Review(tmp_path / "review", [scene])
    assert (review.classes, review.model_name) == (["object"], None)
    assert review.window_at(0, 0, 0).bounds == (0, 0, 96, 96)
    review.describe(["tank"], "point", object_size=6)
    window = review.next("teach")
    assert window.bounds[2] - window.bounds[0] == 48 and not len(window.proposals)
    for refused in (review.teach, review.estimate, review.next):
        with pytest.raises(SpeckDetError, match=r"nothing to learn from|no model to count with"):
            refused()
    discs.correct(review, window, TRUTH)
    review.undo()
    review.describe(["tank"], "point", object_size=6)
    discs.correct(review, window := review.next("teach"), TRUTH)
    assert review.next("teach").id != window.id
    with pytest.raises(SpeckDetError, match="has a saved window"):
        review.describe(["silo"])
    with pytest.raises(SpeckDetError, match="other classes"):
        Review(review.folder, [scene], classes=["silo"])
    again = Review(review.folder, [scene])
    assert (again.classes, again.shape, again.teaching().windows) == (["tank"], "point", 1)
    assert open_dataset(review.folder).classes == ["tank"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["Car", "car"]}, "the same class"),
        ({"classes": [" "]}, "each with a name"),
        ({"shape": "circle"}, "Pass one of"),
        ({"object_size": 0}, "1 to 128 px"),
        ({"zoom": 2}, "Leave out --zoom"),
        ({"classes": ["car"], "model": "airplanes"}, "its own classes"),
    ],
)
def test_what_can_not_be_looked_for_is_refused(options, message, scene, tmp_path):
    with pytest.raises(SpeckDetError, match=message):
        Review(tmp_path / "review", [scene], **options)


class FailingTrainer:
    """Its first job fails, once Finish has been asked for. Its others succeed."""

    has_ended = False

    def __init__(self, coach, error):
        self.coach, self.error, self.jobs = coach, error, queue.SimpleQueue()

    def run(self, job, watch):
        self.jobs.put(job)
        if job == "round":
            self.coach().aim_for("finish")
            raise self.error

    def close(self):
        self.has_ended = True

    kill = close


@pytest.mark.parametrize("error", [SpeckDetError("killed"), MemoryError()])
def test_finish_starts_though_the_round_before_it_fails(error, scene, tmp_path):
    review = Review(tmp_path / "review", [scene], classes=["disc"])
    discs.correct(review, review.window(0), TRUTH)
    trainer = FailingTrainer(lambda: coach, error)
    coach = Coach(review._session, lambda: trainer)
    coach.aim_for("teach")
    assert [trainer.jobs.get(timeout=30) for _ in range(2)] == ["round", "finish"]
    coach.close()


def test_a_model_that_is_no_file_is_not_taught(scene, tmp_path):
    review = Review(tmp_path / "review", [scene], model=squares.model())
    with pytest.raises(SpeckDetError, match="no model file"):
        review.teach()


@pytest.mark.trains
@pytest.mark.parametrize("shape", ["box", "point"])
def test_a_few_windows_teach_a_model_that_then_counts(shape, tmp_path):
    pixels = PIXELS if shape == "box" else PIXELS[..., :1] * np.uint16(40)
    scene = as_user.geotiff(tmp_path / "scene.tif", pixels)
    review = Review(
        tmp_path / "review",
        scene,
        classes=["disc"],
        shape=shape,
        object_size=8,
        seed=0,
        overrides=discs.QUICK,
    )
    other = Review(review.folder)
    for x, y in TRUTH.centres[:2]:
        discs.correct(review, review.window_at(0, x, y), TRUTH)
    model = review.teach()
    assert not review.teaching().behind and Detector.load(model).info.training_images
    for _ in range(3):
        window = other.next("teach")
        assert window.purpose == "teach"
        discs.correct(other, window, TRUTH)
    status = review.teaching()
    assert status.behind and status.right > 0.7 and status.found > 0
    if shape == "point":
        review.teach()
    else:
        review.finish()
        assert review.teaching().finished and Detector.load(model).info.training_images
    found = Detector.load(model)(scene)
    assert found.kind == shape and len(found) == pytest.approx(len(TRUTH), rel=0.15)

    assert review.estimate()["all"]["model"] == len(found)
    assert len(other.candidates(0).above(other.thresholds)) == len(found)
    while window := review.next("count"):
        assert window.labels is None and window.purpose == "count"  # None that has taught.
        discs.correct(review, window, TRUTH)
    assert Review(review.folder, scene).estimate()["counts"] == {"disc": len(TRUTH)}
    assert review.fresh_copy(tmp_path / "copy").estimate()["all"]["model"] == len(found)
    for refused in (review.teach, lambda: review.next("teach")):
        with pytest.raises(SpeckDetError, match="Counting has begun"):
            refused()


@pytest.mark.trains
def test_a_given_model_is_improved_in_a_file_of_the_reviews(scene, tmp_path):
    start = shutil.copy(find_model("airplanes"), tmp_path / "start.safetensors")
    before = digest(start)
    review = Review(tmp_path / "review", scene, model=start, zoom=2, overrides=discs.QUICK)
    assert len(review.candidates(0).above(review.thresholds)) < len(TRUTH) / 2
    discs.correct(review, review.next("teach"), TRUTH)
    taught = Detector.load(review.teach())
    assert digest(start) == before
    assert taught.info.architecture == Detector.load(start).info.architecture
    assert review.estimate()["all"]["model"] > len(TRUTH) / 2


@pytest.mark.trains
def test_a_stored_review_goes_on_teaching_where_it_stopped(tmp_path):
    """It has two rounds, and a window that the model has not learned from."""
    expected = json.loads((STORED / "review-taught-1.json").read_text())
    folder = shutil.copytree(STORED / "review-taught-1", tmp_path / "review-taught-1")
    shutil.copy(STORED / "review-taught-1.tif", tmp_path)
    review = Review(folder, overrides=discs.QUICK)
    labels = {str(window.id): window.labels.boxes.tolist() for window in review.reviewed()}
    assert labels == expected["labels"]
    status = review.teaching()._asdict()
    assert {key: status[key] for key in expected["teaching"]} == expected["teaching"]
    window = review.next("teach")
    assert window.id == expected["next"]
    np.testing.assert_allclose(window.proposals.boxes, expected["proposals"], atol=0.05)
    assert len(review.around(window, 1000)) == sum(map(len, labels.values()))
    review.teach()
    assert review.teaching().rounds == 3
    assert review.estimate()["all"]["model"] == pytest.approx(len(TRUTH), rel=0.15)
