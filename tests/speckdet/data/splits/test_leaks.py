import json
import shutil

import cv2
import numpy as np
import pyogrio.raw
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from speckdet.data.catalog import register
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.registered import listed, open_listed
from speckdet.data.splits.near_copies import near_copies, thumbnail, thumbnail_strip
from speckdet.data.splits.train_val import divide
from speckdet.imagery.scene import StoredPixels
from speckdet.structures.groups import groups
from support import drawn
from support.datasets import features, noise, problems, write, write_image, write_raster
from support.models import QUICK, fitted, quick_config

ONE_BOX = "0 .5 .5 .1 .1"


def ground(seed, size=256):
    """With detail at every scale, as real ground has."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(n, n)), (size, size), interpolation=cv2.INTER_CUBIC)
        for n in (4, 12, 36, 100)
    ]
    return (120 + 18 * sum(layers)).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2)


def small(pixels):
    return thumbnail([thumbnail_strip(StoredPixels(np.ascontiguousarray(pixels), None))])


def labelled(folder, name, pixels, **options):
    write_image(folder / name, np.ascontiguousarray(pixels), **options)
    write((folder / name).with_suffix(".txt"), ONE_BOX)


def objects_on_the_ground(samples):
    return {
        tuple(point)
        for s in samples
        for point in s.scene.ground.to_map(s.labels.centres).round().tolist()
    }


@given(st.integers(0, 10**6))
def test_a_near_copy_is_found_among_other_images(seed):
    rng, whole = np.random.default_rng(seed), ground(seed)
    x, y = rng.integers(0, 24, 2)
    flip = rng.choice([1, -1])
    turn = rng.integers(4)
    copy = np.rot90(whole[y : y + 232, x : x + 232][::flip], turn)
    copy = cv2.resize(
        np.ascontiguousarray(copy),
        None,
        fx=rng.uniform(0.5, 2),
        fy=rng.uniform(0.5, 2),
        interpolation=cv2.INTER_AREA,
    )
    copy = cv2.imdecode(
        cv2.imencode(".jpg", (copy * 0.8).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1
    )
    others = [small(ground([seed, n], 128)) for n in range(5)]
    ((a, b, alignment),) = near_copies([small(whole[12:244, 12:244])], [*others, small(copy)])
    assert (a, b) == (0, 5)
    # Each pixel's place in `whole` goes through the same cut, flip and turn.
    places = np.stack(np.meshgrid(np.arange(256), np.arange(256)), axis=2) + 0.5
    places = np.rot90(places[y : y + 232, x : x + 232][::flip], turn)
    found = alignment.to_first(np.array([[50.5, 100.5]]) / 232)[0] * 232 + 12
    assert found == pytest.approx(places[100, 50], abs=232 / 64)


def test_empty_sea_sky_and_fields_are_not_one_image():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:256, :256]
    shading = 150 - 40 * np.hypot(x - 128, y - 128) / 180
    images = [np.full((256, 256), 40.0), np.full((256, 256), 41.0)]
    for number in range(4):
        ship = 150 * (np.hypot(x - 60 - 30 * number, y - 99) < 5)
        furrows = 25 * np.sin((x + 3 * number) / 3)
        images += [
            base + rng.normal(0, 2, x.shape)
            for base in (shading, 40 + ship, 120 + furrows, 90 + 80 * (x > 90 + number))
        ]
    thumbnails = [small(image.astype(np.uint8)[..., None]) for image in images]
    assert not list(near_copies(thumbnails, thumbnails))


def test_copies_are_found_among_more_images_than_one_group_holds():
    rng = np.random.default_rng(0)
    originals = list(rng.integers(88, 168, (2500, 64, 64), dtype=np.uint8))
    again = [np.roll(image, 2, axis=0)[:, ::-1] for image in originals[:40]]
    assert [(a, b) for a, b, _ in near_copies(again, originals)] == [
        (row, row) for row in range(40)
    ]


def test_validation_is_a_resaved_copy(cli, tmp_path):
    labelled(tmp_path, "train/other.jpg", ground(0))
    for split, quality in (("train", 95), ("val", 85)):
        labelled(tmp_path, f"{split}/{quality}.jpg", drawn.apron(), quality=quality)
    assert (
        f"95.jpg: left out of training: it is a near copy of {tmp_path}/val/85.jpg"
        in cli("check", tmp_path).out
    )
    assert [len(divide(open_dataset(tmp_path), find_leaks=on).train) for on in (True, False)] == [
        1,
        2,
    ]
    assert "near copy" not in cli("check", tmp_path, "--no-leak-search").out


def test_a_benchmark_keeps_its_published_splits_only_when_asked_for_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    labelled(tmp_path / "USOD", "train/other.jpg", ground(1))
    for split, quality in (("train", 95), ("val", 85)):
        labelled(tmp_path / "USOD", f"{split}/{quality}.jpg", ground(0), quality=quality)
    for source, kept in (("usod", 2), (tmp_path / "USOD", 1)):
        assert len(divide(open_dataset(source)).train) == kept
        (name, _) = register("by_source", source)
        assert open_listed({"train": listed(name)}, LabelOptions()).is_benchmark == (kept == 2)


def test_a_sequence_is_held_out_whole(tmp_path):
    for sequence in range(5):
        for frame in range(4):
            labelled(
                tmp_path,
                f"{frame}-{sequence}.png",
                ground(sequence)[:200, 9 * frame : 200 + 9 * frame],
            )
    train, val, *_ = divide(open_dataset(tmp_path))
    assert (len(train), len(val), len({sample.path.stem[-1] for sample in val})) == (16, 4, 1)


def write_tiles(folder, corners, side, step=40, size=600):
    every = [
        (500000 + x, 3999990 - y, 500010 + x, 4000000 - y)
        for x in range(15, size, step)
        for y in range(15, size, step)
    ]
    for name, (x, y) in corners.items():
        write_raster(
            folder / f"{name}.tif",
            noise(name, side, side),
            transform=drawn.METRE @ Affine.translation(x, y),
        )
    write(folder / "labels.geojson", features([{"class": "car"}] * len(every), every))
    return open_dataset(folder)


def test_the_part_that_validation_shows_is_not_trained_on(tmp_path):
    dataset = write_tiles(
        tmp_path,
        {"train/a": (0, 0), "train/b": (250, 250), "train/c": (0, 300), "val/d": (200, 200)},
        300,
    )
    train, val, *_ = divide(dataset)
    assert not objects_on_the_ground(train) & objects_on_the_ground(val)
    assert len(objects_on_the_ground(train)) > 100
    assert sum("val/d.tif" in problem.message for problem in dataset.problems) == 3


def test_objects_that_stay_in_place_leak_at_any_date(tmp_path):
    corners = {"train/a_2020-01-01": (0, 0), "train/b": (300, 300), "val/a_2021-01-01": (0, 0)}
    dataset = write_tiles(tmp_path, corners, 300)
    assert [sample.path.stem for sample in divide(dataset).train] == ["b"]
    assert problems(dataset).count(("repaired", "leak")) == 1


@pytest.mark.parametrize(
    ("corners", "side"),
    [({"a": (0, 0)}, 600), ({f"{x}-{y}": (x, y) for x in (0, 200) for y in (0, 200)}, 400)],
    ids=["one scene", "tiles that overlap"],
)
def test_blocks_of_ground_are_held_out_with_a_gap(corners, side, tmp_path):
    train, val, held_out, *_ = divide(write_tiles(tmp_path, corners, side))
    trained, held = objects_on_the_ground(train), objects_on_the_ground(val)
    assert held_out and 0.1 < len(held) / 225 < 0.3 and len(trained) > 140 and not trained & held
    grounds = [
        shapely.union_all([shapely.transform(s.area, s.scene.ground.to_map) for s in part])
        for part in (train, val)
    ]
    assert shapely.distance(*grounds) > 9.9


@pytest.mark.trains
def test_fine_tuning_on_corrected_labels_holds_out_the_same_ground(cli, tmp_path, caplog):
    write_tiles(data := tmp_path / "data", {"a": (0, 0)}, 600)
    cli("train", "--data", data, "--output", tmp_path / "first", *QUICK, "train.max_iter=1")
    first = divide(open_dataset(data))
    (path,) = data.glob("*.geojson")
    document = json.loads(path.read_text())
    write(path, document | {"features": document["features"][40:]})

    def train_val(start):
        return fitted(
            quick_config("specknet/base", data, "", f"train.init_checkpoint={start}")
        ).train_val

    (train,), (val,), *_ = train_val(tmp_path / "first")
    assert val.area.equals(first.val[0].area) and val.area.distance(train.area) > 9.9
    assert "flatter" not in caplog.text
    _, (val,), *_ = train_val(shutil.copy(tmp_path / "first/model.safetensors", tmp_path))
    assert val.area.intersection(first.train[0].area).area and "flatter" in caplog.text


def test_tiles_that_overlap(cli, tmp_path):
    for x in (0, 100):
        for y in (0, 100):
            write_raster(
                tmp_path / f"set/tile_{x}_{y}.tif",
                drawn.apron()[y : y + 200, x : x + 200],
                transform=drawn.METRE @ Affine.translation(x, y),
            )
    write(tmp_path / "set/labels.geojson", features([{"class": "airplane"}] * 9, drawn.PLANES))
    train, val, *_ = divide(open_dataset(tmp_path / "set"))
    assert val and not objects_on_the_ground(train) & objects_on_the_ground(val)
    assert cli(
        "predict", "airplanes", tmp_path / "set", "--output", tmp_path / "out", "--json"
    ).json["counts"] == {"airplane": 9}
    assert len(pyogrio.raw.read(tmp_path / "out/summary/merged.geojson")[2]) == 9


@given(st.integers(0, 10**6))
def test_groups_are_what_links_connect(seed):
    links = np.random.default_rng(seed).integers(20, size=(14, 2))
    reach = np.eye(20)
    reach[tuple(links.T)] = reach[tuple(links.T[::-1])] = 1
    assert (
        groups(20, links).tolist()
        == (np.linalg.matrix_power(reach, 20) > 0).argmax(axis=1).tolist()
    )


def test_no_frame_of_a_held_out_sequence_is_trained_on(real_data):
    train, val, *_ = divide(open_dataset(real_data("aerial-cars")))
    assert (
        len(val) == 20
        and {"Munich" in s.path.name for s in val} == {True}
        and not any("Munich" in s.path.name for s in train)
    )
