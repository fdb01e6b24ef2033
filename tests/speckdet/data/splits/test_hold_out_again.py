"""What is held out of a few labels, and what fine-tuning holds out once there are more."""

import pytest

import speckdet
from speckdet.data.opening import open_dataset
from speckdet.data.splits.hold_out import TrainAndVal
from speckdet.data.splits.train_val import describe_split, divide, fingerprint, recorded_split
from support import as_user
from support.airfield import CORNER, PLACES, scene_with


@pytest.mark.trains
def test_validation_grows_with_the_labels(tmp_path, caplog):
    def tune(data, name, start):
        overrides = [*as_user.QUICK, *as_user.UNCHANGED, f"train.init_checkpoint={start}"]
        return speckdet.train(data, tmp_path / name, overrides=overrides).folder

    corner = scene_with(tmp_path / "corner", CORNER, aoi=(0, 0, 240, 240))
    whole = scene_with(tmp_path / "whole", PLACES)
    tuned = tune(whole, "second", tune(corner, "first", "airplanes"))
    assert "flatter" not in caplog.text
    scores = speckdet.evaluate(tuned, whole)
    (fresh,) = divide(open_dataset(whole)).val
    assert len(fresh.labels) > len(CORNER)
    assert scores["hits"] + scores["misses"] == pytest.approx(len(fresh.labels), rel=0.35)


def test_more_ground_is_held_out_only_where_the_earlier_run_did_not_train(tmp_path):
    first = divide(open_dataset(scene_with(tmp_path, CORNER, aoi=(0, 0, 240, 240))))
    dataset = open_dataset(scene_with(tmp_path, PLACES, aoi=(0, 0, 960, 960)))
    (train,), (val,), *_ = divide(dataset, earlier=TrainAndVal(first.train, first.val))
    assert val.area.covers(first.val[0].area) and 0.12 < len(val.labels) / len(PLACES) < 0.22
    assert min(val.area.distance(train.area), val.area.distance(first.train[0].area)) > 27


def test_the_record_of_a_fine_tuned_run_gives_its_split_back(tmp_path):
    first = divide(open_dataset(scene_with(tmp_path, PLACES)))
    as_user.geotiff(tmp_path / "west.tif", as_user.noise(1, 64, 64), at=(-2000, 0))
    as_user.polygons(tmp_path / "west.geojson", [(-1990, 8, -1970, 28)], [{"class": "airplane"}])
    dataset = open_dataset(tmp_path)
    tuned = divide(dataset, earlier=TrainAndVal(first.train, first.val))
    assert {sample.path.stem for sample in tuned.train} == {"scene", "west"}
    record = describe_split(dataset, tuned, "train", "val")
    record["config"] = {"data": {"train_split": "train", "val_split": "val"}}
    record["data"] = {"train": fingerprint(tuned.train)}
    assert fingerprint(recorded_split(dataset, record).train) == record["data"]["train"]


def test_more_images_are_held_out_only_among_the_new_ones(tmp_path):
    def add(numbers):
        for number in numbers:
            as_user.yolo(
                tmp_path / f"{number}.png", as_user.noise(number, 64, 64), [(8, 8, 16, 16)]
            )
        return open_dataset(tmp_path)

    def stems(samples):
        return {sample.path.stem for sample in samples}

    first = divide(add(range(20)))
    earlier = TrainAndVal(first.train, first.val)
    assert stems(divide(add([]), earlier=earlier).val) == stems(first.val)
    train, val, *_ = divide(add(range(20, 60)), earlier=earlier)
    assert (len(train), len(val)) == (51, 9)
    assert stems(first.val) <= stems(val) and not stems(first.train) & stems(val)


@pytest.mark.parametrize("crowded", range(5))
def test_one_crowded_image_is_not_taken_from_a_few_labels(crowded, tmp_path):
    for number in range(5):
        boxes = [(4 * k, 8, 4 * k + 3, 16) for k in range(20 if number == crowded else 6)]
        as_user.yolo(tmp_path / f"{number}.png", as_user.noise(number, 96, 64), boxes)
    assert [len(sample.labels) for sample in divide(open_dataset(tmp_path)).val] == [6]
