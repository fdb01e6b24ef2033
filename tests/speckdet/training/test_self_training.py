"""`--learn-from`."""

import cv2
import numpy as np
import pytest
import shapely

from speckdet import Detector, Review, SpeckDetError, evaluate, train
from speckdet.config.loading import load_config
from speckdet.data.dataset import area_of
from speckdet.data.opening import open_dataset
from speckdet.data.splits.train_val import divide, image_marks
from speckdet.data.synthetic import write_scenes
from speckdet.structures.detections import Detections
from speckdet.training.pseudo_labels import counts_at, thresholds_by_count, thresholds_for_counts
from speckdet.training.self_training import SelfTraining
from speckdet.training.trainer import Trainer
from speckdet.training.unlabelled_scenes import open_unlabelled
from support import as_user, discs


def test_thresholds_give_the_counts_that_are_asked_for():
    rng = np.random.default_rng(0)
    found = [Detections(np.zeros((50, 2)), rng.uniform(0.1, 1, 50), rng.integers(2, size=50))]
    assert counts_at(found, thresholds_for_counts(found, [7, 0])) == [7, 0]
    assert sum(counts_at(found, thresholds_for_counts(found, [99, 99]))) == 50


def test_a_class_with_few_objects_keeps_its_threshold():
    found = [Detections(np.zeros((20, 2)), np.linspace(0.2, 0.8, 20), np.zeros(20))]
    assert thresholds_by_count(found, [10, 0], [0.3, 0.4]) == pytest.approx([0.5, 0.4])


@pytest.mark.trains
def test_the_rest_of_a_partly_labelled_picture_is_not_scored_once_it_is_learned_from(tmp_path):
    pixels, truth = discs.field()
    scene = as_user.picture(tmp_path / "scene.png", pixels)
    reviews = {name: Review(tmp_path / name, scene, classes=["disc"]) for name in ("part", "whole")}
    discs.correct(reviews["part"], reviews["part"].window(0), truth)
    for number in range(4):
        discs.correct(reviews["whole"], reviews["whole"].window(number), truth)
    overrides = [*discs.QUICK, "train.max_iter=4", "data.val_split=None"]
    run = train(tmp_path / "part", tmp_path / "run", learn_from=scene, overrides=overrides)
    assert "flatter" in evaluate(run.folder, tmp_path / "whole")["caution"]


def test_copies_of_scored_and_labelled_images_are_left_out(tmp_path):
    write_scenes(tmp_path / "data", {"train": 2, "val": 1, "test": 1})
    dataset = open_dataset(tmp_path / "data")
    test = dataset.split("test")[0].scene.read().pixels
    as_user.picture(tmp_path / "more/flipped.jpg", cv2.resize(test[::-1], (256, 256)))
    inputs = [str(tmp_path / "data/images"), str(tmp_path / "more")]
    with pytest.raises(SpeckDetError, match="labelled or scored"):
        open_unlabelled(inputs, dataset, divide(dataset), True)
    new = as_user.picture(tmp_path / "more/new.png", discs.field()[0])
    assert [s.path for s in open_unlabelled(inputs, dataset, divide(dataset), True)] == [new]


def write_labelled(folder, split, seed, write=as_user.picture, suffix="png"):
    pixels, truth = discs.field(96, 15, seed)
    write(folder / f"images/{split}/{seed}.{suffix}", pixels)
    rows = np.hstack([truth.centres, truth.sides]) / 96
    (folder / f"labels/{split}").mkdir(parents=True, exist_ok=True)
    np.savetxt(folder / f"labels/{split}/{seed}.txt", rows, "0 %f %f %f %f")


def test_a_map_loses_the_ground_that_is_scored_at_any_date(tmp_path):
    write_labelled(tmp_path / "data", "train", 1)
    write_labelled(tmp_path / "data", "test", 2, as_user.geotiff, "tif")
    dataset = open_dataset(tmp_path / "data")
    scene = as_user.geotiff(tmp_path / "later.tif", discs.field()[0])
    (sample,) = open_unlabelled(str(scene), dataset, divide(dataset, val_split=None), True)
    assert not area_of(sample).intersects(shapely.box(0, 0, 100, 100))
    assert area_of(sample).contains(shapely.box(110, 0, 192, 192))


@pytest.mark.trains
def test_a_run_labels_the_unlabelled_images_and_resumes_with_those_labels(cli, tmp_path):
    write_labelled(tmp_path / "data", "train", 1)
    pixels, truth = discs.field()
    scene = as_user.picture(tmp_path / "more/scene.png", pixels)
    settings = [*discs.QUICK, "train.max_iter=100", "data.val_split=None"]
    run = tmp_path / "run"
    more = [str(scene), str(as_user.picture(tmp_path / "more/z.png", discs.field(64, 0)[0]))]
    cli("train", "--data", tmp_path / "data", "--output", run, "--learn-from", *more, *settings)
    model = Detector.load(run)
    assert len(model(scene)) == pytest.approx(len(truth), rel=0.1)

    paths = [f"data.source={tmp_path / 'data'}", f"train.output_dir={run}"]
    cfg = load_config("specknet/base", [*settings, *paths])
    cfg.data.learn_from = more
    trainer = Trainer(cfg)
    trainer.resume_or_load()
    assert image_marks(trainer.data.unlabelled)[0] in model.info.training_images
    state = trainer.state.restored_hooks[SelfTraining.__name__]
    trainer.self_training.load_state_dict(state)
    (geometry, _, ignored), (nothing, _, _) = trainer.self_training.state_dict()["labels"]
    assert not len(nothing)
    rows, _, overlap = truth.overlaps(type(truth)(geometry[~ignored]))
    assert len(set(rows[overlap > 0.4])) == (~ignored).sum() > 0.7 * len(truth)
