"""A leak is the same objects in the same places, whatever the background, names or dates."""

import datetime
import logging
from pathlib import Path

import cv2
import numpy as np
import pytest
from detectron2.data import DatasetCatalog

import speckdet
from speckdet.data.catalog import register
from speckdet.data.opening import open_dataset
from speckdet.data.splits.train_val import describe_split, divide, recorded_split
from support import as_user


def texture(seed, sigma, gain):
    waves = np.random.default_rng(seed).normal(size=(400, 400))
    return gain * cv2.GaussianBlur(waves, (0, 0), sigma)


def fixed_camera(number):
    return (100 + texture(0, 6, 500)).clip(0, 200).astype(np.uint8)


def sea_under_an_overlay(number):
    pixels = (60 + texture(number, 2, 8)).astype(np.uint8)
    cv2.putText(pixels, "ALT 120m  LAT 45.1", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    cv2.drawMarker(pixels, (200, 200), 255, cv2.MARKER_CROSS, 60, 2)
    return cv2.rectangle(pixels, (120, 120), (280, 280), 255, 1)


def other_ground(number):
    return (100 + texture(number + 1, 6, 500)).clip(0, 200).astype(np.uint8)


def with_boats(pixels, rng):
    boxes = [(x - 5, y - 3, x + 5, y + 3) for x, y in rng.integers(20, 380, (8, 2))]
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 250
    return pixels, boxes


def leaks(folder, **options):
    problems = as_user.accepted(folder, **options)["problems"]
    return [Path(problem["file"]).name for problem in problems if problem["kind"] == "leak"]


@pytest.mark.parametrize("background", [other_ground, fixed_camera, sea_under_an_overlay])
def test_the_same_background_with_other_objects_is_no_leak(tmp_path, background):
    rng = np.random.default_rng(0)
    for number, split in enumerate(["train"] * 10 + ["val"] * 2):
        pixels, boxes = with_boats(background(number), rng)
        as_user.yolo(tmp_path / split / f"{number}.png", pixels, boxes)
    as_user.yolo(tmp_path / "train/saved-again.jpg", pixels, boxes)
    assert leaks(tmp_path) == ["saved-again.jpg"]


@pytest.mark.parametrize("shape", ["box", "point"])
def test_a_copy_leaks_in_every_flip_turn_and_size(tmp_path, shape):
    rng = np.random.default_rng(0)
    as_user.yolo(tmp_path / "train/other.png", *with_boats(other_ground(1), rng))
    pixels, boxes = with_boats(other_ground(0), rng)
    as_user.yolo(tmp_path / "val/scored.png", pixels, boxes)
    for number in range(8):
        side = 200 + 60 * number
        copy = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
        corners = np.reshape(boxes, (-1, 2, 2)) * side / 400
        if number >= 4:
            copy = copy[::-1]
            corners[..., 1] = side - corners[..., 1]
        for _ in range(number):
            copy = np.rot90(copy)
            corners = np.stack([corners[..., 1], side - corners[..., 0]], axis=2)
        turned = np.sort(corners, axis=1).reshape(-1, 4).tolist()
        as_user.yolo(tmp_path / f"train/{number}.jpg", (copy * 0.7).astype(np.uint8), turned)
    assert leaks(tmp_path, shape=shape) == [f"{number}.jpg" for number in range(8)]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_other_cars_in_the_same_bays_are_no_leak(tmp_path, suffix):
    rng = np.random.default_rng(0)
    bays = np.array([(x - 4, y - 7, x + 4, y + 7) for x, y in as_user.grid(400, 50)])
    for number, split in enumerate(["train"] * 6 + ["val"]):
        pixels = np.dstack([fixed_camera(number)] * 3)
        taken = bays[rng.random(len(bays)) < 0.75]
        for x0, y0, x1, y1 in taken:
            pixels[y0:y1, x0:x1] = rng.integers(256)
        as_user.yolo(tmp_path / split / f"{number}{suffix}", pixels, taken.tolist())
    as_user.yolo(tmp_path / f"train/darker{suffix}", pixels // 2, taken.tolist())
    assert leaks(tmp_path) == [f"darker{suffix}"]


def test_a_fixed_camera_without_splits_is_validated(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(5):
        as_user.yolo(tmp_path / f"{number}.png", *with_boats(fixed_camera(number), rng))
    train, val, *_ = divide(open_dataset(tmp_path))
    assert (len(train), len(val)) == (4, 1)


@pytest.mark.parametrize("first", [1, 2021])
@pytest.mark.parametrize("labelled_in_both", [True, False])
def test_ground_that_two_sheets_share_leaks_whatever_their_names(tmp_path, first, labelled_in_both):
    places = as_user.grid()
    mosaic = as_user.apron(places)
    for number, (split, left) in enumerate([("train", 0), ("val", 160)], first):
        image = tmp_path / split / f"sheet_{number}.tif"
        as_user.geotiff(image, mosaic[:, left : left + 240], at=(left, 0))
        width = 240 if labelled_in_both or split == "val" else 160
        boxes = as_user.airplane_boxes([(x, y) for x, y in places if 0 < x - left < width])
        as_user.polygons(image.with_suffix(".geojson"), boxes, [{"class": "plane"}] * len(boxes))
    (train,) = divide(open_dataset(tmp_path)).train
    assert train.area.bounds[2] < 160 and len(train.labels) == 10


def test_a_time_series_has_no_problem_for_each_pair_of_dates(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(40):
        date = datetime.date(2015, 1, 1) + datetime.timedelta(days=3 * number)
        image = tmp_path / ("train" if number % 5 else "val") / f"site_{date}.tif"
        x, y = rng.integers(0, 56, 2)
        as_user.yolo(image, as_user.noise(number, 64, 64), [(x, y, x + 6, y + 6)])
    as_user.text(tmp_path / "classes.txt", "boat")
    assert as_user.accepted(tmp_path)["problems"] == []


@pytest.fixture
def leaking(tmp_path):
    """Three training images, of which one repeats the validation image and one is its copy."""
    rng = np.random.default_rng(0)
    as_user.yolo(tmp_path / "train/other.png", *with_boats(other_ground(1), rng))
    pixels, boxes = with_boats(other_ground(0), rng)
    for name in ("val/scored.png", "train/same.png", "train/copy.jpg"):
        as_user.yolo(tmp_path / name, pixels, boxes)
    return tmp_path


def test_check_says_what_training_would_use(cli, leaking):
    assert "use 1 image. 2 would be left out as leaks; --as-published" in cli("check", leaking).out
    assert leaks(leaking, find_leaks=False) == ["same.png"]
    training = cli("check", leaking, "--as-published", "--json").json["training"]
    assert training == {"images": 3, "left_out": 0, "held_out": 0, "as_published": True}
    training = speckdet.check(leaking / "train", as_published=True)["training"]
    assert (training["images"], training["held_out"]) == (3, 0)


def test_register_says_what_it_leaves_out(leaking, caplog):
    with caplog.at_level(logging.WARNING, "speckdet"):
        register("published", leaking, as_published=True)
        assert len(DatasetCatalog.get("published_train")) == 3 and "left out" not in caplog.text
        register("leaking", leaking)
        assert len(DatasetCatalog.get("leaking_train")) == 1
    assert all(text in caplog.text for text in ("2 of 3", "same.png", "copy.jpg", "as_published"))


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, ["train/copy.jpg", "train/same.png"]),
        ({"find_leaks": False}, ["train/same.png"]),
        ({"as_published": True}, []),
    ],
)
def test_a_record_lists_all_that_is_left_out_and_gives_the_split_back(leaking, options, left_out):
    dataset = open_dataset(leaking)
    train_val = divide(dataset, **options)
    record = describe_split(dataset, train_val, "train", "val")
    assert record["left_out"] == left_out
    record["config"] = {"data": {"train_split": "train", "val_split": "val"}}
    assert recorded_split(dataset, record).train == train_val.train


def cut(pixels, boxes, x, y, side):
    moved = np.subtract(boxes, [x, y, x, y])
    return pixels[y : y + side, x : x + side], moved[((moved > 0) & (moved < side)).all(axis=1)]


def harbour(seed, background=other_ground):
    pixels = background(seed)
    rng = np.random.default_rng(seed)
    return pixels, [box for _ in range(5) for box in with_boats(pixels, rng)[1]]


@pytest.mark.parametrize("shape", ["box", "point"])
def test_crops_and_padded_copies_leak(tmp_path, shape):
    pixels, boxes = harbour(0, fixed_camera)
    as_user.yolo(tmp_path / "val/scored.png", pixels, boxes)
    as_user.yolo(tmp_path / "train/later.png", *cut(*harbour(1, fixed_camera), 0, 0, 300))
    as_user.yolo(tmp_path / "train/same-layout.png", *cut(other_ground(2), boxes, 0, 0, 300))
    as_user.yolo(tmp_path / "train/padded.png", np.pad(pixels, 12), np.add(boxes, 12))
    for number in range(8):
        crop, inside = cut(pixels, boxes, 200 * (number % 2), 25 * number, 200)
        corners = inside.reshape(-1, 2, 2)
        if number >= 4:
            crop, corners = crop.T, corners[..., ::-1]
        for _ in range(number):
            crop = np.rot90(crop)
            corners = np.stack([corners[..., 1], 200 - corners[..., 0]], axis=2)
        turned = np.sort(corners, axis=1).reshape(-1, 4).tolist()
        as_user.yolo(tmp_path / f"train/{number}.jpg", crop.copy(), turned)
    expected = [*(f"{number}.jpg" for number in range(8)), "padded.png"]
    assert sorted(leaks(tmp_path, shape=shape)) == expected


def test_a_plain_scene_loses_only_the_part_that_was_cut_out_for_scoring(tmp_path):
    pixels, boxes = harbour(0)
    as_user.yolo(tmp_path / "train/scene.png", pixels, boxes)
    as_user.yolo(tmp_path / "val/chip.png", *cut(pixels, boxes, 200, 200, 200))
    (sample,) = divide(open_dataset(tmp_path)).train
    assert sample.area.area == pytest.approx(400**2 - 210**2, abs=5)
    assert 0 < len(sample.labels) == sum(min(x0 + 5, y0 + 3) <= 190 for x0, y0, _, _ in boxes)
