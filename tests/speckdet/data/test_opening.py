import json
import shutil
from pathlib import Path

import pytest

from speckdet.data.class_subset import keep_classes
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.splits.train_val import divide, fingerprint
from speckdet.data.summary import summarize
from speckdet.errors import SpeckDetError
from speckdet.evaluation.select_split import split_to_score
from speckdet.own_files import make_output_folder
from speckdet.structures.labels import ANY_CLASS
from support import datasets as sets
from support.datasets import SCENES, contents, problems, write, write_image
from support.models import spot_detector

BOX = [(0, 4, 6, 12, 14)]


def trained_on(mark):
    return spot_detector(trained_on=mark).info


def test_valid_means_val(tmp_path):
    sets.write_dota(tmp_path, {"Train": SCENES["train"], "valid": SCENES["val"]})
    assert contents(open_dataset(tmp_path)) == SCENES


def test_splits_may_reuse_file_names(tmp_path):
    scenes = {"train": {"1": BOX}, "val": {"1": [(1, 9, 9, 20, 20)]}}
    for writer in (sets.write_yolo, sets.write_coco, sets.write_dota):
        assert contents(open_dataset(writer(tmp_path / writer.__name__, scenes))) == scenes


@pytest.mark.parametrize(
    "text",
    [
        "path: /gone/away\ntrain: images/one\nval: images/two\nnames: [car, ship]",
        "\ufefftrain: ../images/one\r\nvalid: ..\\images\\two\r\ntest:\r\n"
        "names:\r\n  1: ship\r\n  0: car",
        "train: [lists/one.txt]\nval: images/two/\nnames: [car, ship]",
    ],
)
def test_data_yaml(text, tmp_path):
    (
        sets.write_yolo(tmp_path, {"one": SCENES["train"], "two": SCENES["val"]}) / "classes.txt"
    ).unlink()
    write(
        tmp_path / "lists/one.txt",
        "".join(f"./images/one/{stem}.png\n" for stem in SCENES["train"]),
    )
    for source in (write(tmp_path / "data.yaml", text), tmp_path):
        assert contents(open_dataset(source)) == SCENES


def test_a_data_yaml_elsewhere_keeps_names_as_text(tmp_path):
    sets.write_yolo(tmp_path / "set")
    path = write(
        tmp_path / "configs/my.yaml",
        "path: ../set\ntrain: images/train\nval: images/val\nnames: [no, 007]",
    )
    dataset = open_dataset(path)
    assert (dataset.classes, len(dataset.split("train"))) == (["no", "007"], 3)


def test_an_annotation_file_as_the_data(tmp_path):
    dataset = open_dataset(sets.write_coco(tmp_path) / "annotations/instances_val.json")
    assert contents(dataset) == {"val": SCENES["val"]}


def test_ambiguity_is_named(tmp_path):
    sets.write_coco(sets.write_yolo(tmp_path))
    with pytest.raises(SpeckDetError, match=r"several formats: coco \(.*json\); yolo \(.*txt\)"):
        open_dataset(tmp_path)
    assert contents(open_dataset(tmp_path, LabelOptions(format="yolo"))) == SCENES
    write(tmp_path / "annotations/train_old.json", sets.coco_document(SCENES["train"]))
    with pytest.raises(SpeckDetError, match="both COCO labels for the train split"):
        open_dataset(tmp_path, LabelOptions(format="coco"))


def test_unlabelled_folders_and_our_own_output_are_not_data(tmp_path):
    sets.write_yolo(tmp_path)
    write_image(tmp_path / "images/test/unlabelled.png")
    write(tmp_path / "images/train/._a.png", "a Mac's resource fork")
    make_output_folder(tmp_path / "results")
    write_image(tmp_path / "results/a.png")
    dataset = open_dataset(tmp_path)
    assert (contents(dataset), problems(dataset)) == (SCENES, [("warning", "unlabelled")])


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("aitod", "aitod_{}_v1.json", "aitodv2_{}.json"),
        ("AI-TOD-v2", "small_{}_v2_1.0.json", "small_{}_v1_1.0.json"),
    ],
)
def test_aitod_by_name(name, first, second, tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    with pytest.raises(SpeckDetError, match=f"Expected {tmp_path}/aitod.*https://github.com"):
        open_dataset(name)
    sets.write_coco(tmp_path / "aitod", {"train": {"a": BOX}}, second)
    with pytest.raises(SpeckDetError, match="this version's labels"):
        open_dataset(name)
    sets.write_coco(tmp_path / "aitod", SCENES, first, first_id=0)
    assert contents(open_dataset(name)) == SCENES
    assert len(open_dataset(name).split("trainval")) == 4


def test_levir_ship_and_usod_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    for split in ("train", "val"):
        for stem, rows in ((f"{split}1", BOX), (f"{split}2", [])):
            write_image(tmp_path / f"LEVIR-Ship/{split}/images/{stem}.png")
            write(tmp_path / f"LEVIR-Ship/{split}/labels/{stem}.txt", sets.yolo_text(rows))
    (
        sets.write_yolo(tmp_path / "USOD", {"train2017": {"a": BOX}, "val2017": {"b": BOX}})
        / "classes.txt"
    ).unlink()
    levir, usod = summarize(open_dataset("levir-ship")), summarize(open_dataset("usod"))
    assert (levir["classes"], levir["images"], levir["empty_images"]) == ({"ship": 2}, 4, 2)
    assert (usod["classes"], list(usod["splits"])) == ({"vehicle": 2}, ["train", "val"])


def test_odd_boxes_are_repaired_and_counted(tmp_path):
    rows = [*BOX, *BOX, (0, 58, -3, 70, 9), (0, 5, 5, 5, 9), (1, 80, 80, 90, 90)]
    dataset = open_dataset(sets.write_coco(tmp_path, {"train": {"a": rows}}))
    assert contents(dataset) == {"train": {"a": [*BOX, (0, 58, 0, 64, 9)]}}
    found = {problem.kind: problem.where[-1] for problem in dataset.problems}
    assert found == {"duplicate-box": "2", "overhang": "3", "zero-size": "4", "outside": "5"}
    assert len(dataset.split("train")[0].truth) == 5


@pytest.mark.parametrize("row", [(0, 0.1, 0.1, 0.3, 0.3), (0, 50, 40, 50 + 58, 40 + 46)])
def test_boxes_in_another_convention_are_an_error(row, tmp_path):
    dataset = open_dataset(sets.write_coco(tmp_path, {"train": {"a": [row], "b": [row]}}))
    assert ("error", "box-convention") in problems(dataset)


@pytest.mark.parametrize("writer", [sets.write_coco, sets.write_yolo])
def test_all_missing_and_truncated_images_are_listed(writer, tmp_path):
    images = writer(tmp_path) / "images/train"
    (images / "a.png").unlink()
    write(images / "b.v2.png", (images / "b.v2.png").read_bytes()[:4000])
    with pytest.raises(
        SpeckDetError, match=r"(?s)no image a\b.*b.v2.png: not an image, or cut short"
    ):
        open_dataset(tmp_path).split("train")


def test_mixed_imagery_is_an_error(tmp_path):
    sets.write_raster(
        sets.write_yolo(tmp_path) / "images/train/deep.tif", sets.noise(0).astype("uint16")
    )
    with pytest.raises(SpeckDetError, match=r"deep.tif: it is 3 bands of uint16"):
        open_dataset(tmp_path).split("train")


def test_an_image_in_two_splits_is_not_trained_on(tmp_path):
    write_image(sets.write_yolo(tmp_path) / "images/train/copy.tif", sets.noise("c"))
    dataset = open_dataset(tmp_path)
    train_val = divide(dataset, find_leaks=False)
    assert problems(dataset) == [("repaired", "leak")]
    assert [sample.path.stem for sample in train_val.train] == list(SCENES["train"])
    assert [sample.path.stem for sample in train_val.left_out] == ["copy"]
    assert divide(dataset, as_published=True).train == dataset.split("train")


def test_other_classes_become_ignored_regions(tmp_path):
    rows = [(0, 4, 6, 12, 14), (1, 20, 20, 30, 30)]
    dataset = open_dataset(sets.write_coco(tmp_path, {"train": {"a": rows}}, first_id=5))
    ships = keep_classes(dataset, ["Ship"])
    assert (ships.classes, ships.category_ids) == (["ship"], {"train": [6]})
    for labels in (ships.split("train")[0].labels, ships.split("train")[0].truth):
        assert (labels.classes.tolist(), labels.ignored.tolist()) == ([ANY_CLASS, 0], [True, False])
    with pytest.raises(SpeckDetError, match="no class boat, only car, ship"):
        keep_classes(dataset, ["boat"])


def test_a_missing_validation_split_is_made_of_whole_images(tmp_path):
    scenes = {"all": {f"i{number}": BOX for number in range(20)}}
    dataset = open_dataset(sets.write_yolo(tmp_path / "yolo", scenes))
    train, val, held_out, *_ = divide(dataset)
    assert (len(train), len(val), held_out) == (17, 3, True)
    again = divide(open_dataset(sets.write_dota(tmp_path / "dota", scenes)))
    assert [s.path.name for s in again.val] == [s.path.name for s in val]
    # Only the model that was trained here is scored on the held-out part alone.
    assert split_to_score(dataset, None, trained_on(fingerprint(train)))[1] == val
    assert len(split_to_score(dataset, None, trained_on("another"))[1]) == 20


def test_a_broken_validation_split_is_not_replaced(tmp_path):
    shutil.rmtree(sets.write_coco(tmp_path) / "images/val")
    with pytest.raises(SpeckDetError, match="no image c"):
        divide(open_dataset(tmp_path))


def test_a_label_file_over_the_limit_is_refused_unread(tmp_path):
    with (sets.write_coco(tmp_path) / "annotations/instances_val.json").open("r+b") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(SpeckDetError, match="over the limit of 2,048 MB"):
        open_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "images", "objects"),
    [
        ("hit-uav-tiny", [1942, 290, 563], 23_021),
        ("airport-tiny", [236, 34, 68], 4916),
        ("airport", [236, 68, 34], 4916),
        ("sentinel2-ships", [5, 3], 228),
        ("trees-voc", [2], 98),
    ],
)
def test_real_sets_as_they_lie(name, images, objects, real_data):
    summary = summarize(open_dataset(real_data(name)))
    assert ([split["images"] for split in summary["splits"].values()], summary["objects"]) == (
        images,
        objects,
    )
    assert not [problem for problem in summary["problems"] if problem["severity"] == "error"]


@pytest.mark.parametrize("writer", [sets.write_coco, sets.write_yolo])
@pytest.mark.parametrize("gone", ["2.png", ""])
def test_a_missing_image_is_not_taken_from_another_split(writer, gone, tmp_path):
    writer(tmp_path, {"train": {"1": BOX, "2": []}, "val": {"1": [], "2": [(1, 9, 9, 20, 20)]}})
    (tmp_path / "labels/train/2.txt").unlink(missing_ok=True)
    (Path.unlink if gone else shutil.rmtree)(tmp_path / "images/val" / gone)
    with pytest.raises(SpeckDetError, match="has errors"):
        divide(open_dataset(tmp_path))


def test_a_missing_image_is_not_taken_from_another_folder(tmp_path):
    for name in ("A/1", "B/2"):
        write_image(tmp_path / f"images/{name}.png")
    write(tmp_path / "train.json", sets.coco_document({"B/1": BOX}))
    write(tmp_path / "labels/B/1.txt", sets.yolo_text(BOX))
    for format in ("coco", "yolo"):
        assert ("error", "missing-image") in problems(
            open_dataset(tmp_path, LabelOptions(format=format))
        )


def test_coco_files_may_divide_one_folder_of_images(tmp_path):
    sets.write_coco(tmp_path)
    shutil.move(tmp_path / "images/val/c.png", tmp_path / "images/train")
    assert contents(open_dataset(tmp_path)) == SCENES


def test_vector_files_named_for_splits_divide_one_folder_of_scenes(tmp_path):
    document = json.loads((sets.write_vector(tmp_path / "set") / "labels.geojson").read_text())
    for scene in tmp_path.glob("set/*/*.tif"):
        scene.rename(tmp_path / scene.name)
    shutil.rmtree(tmp_path / "set")
    for split, part in (("train", slice(3)), ("val", slice(3, 5))):
        write(tmp_path / f"{split}.geojson", document | {"features": document["features"][part]})
    assert contents(open_dataset(tmp_path)) == SCENES
    write(tmp_path / "test.geojson", document | {"features": document["features"][:1]})
    assert ("error", "two-splits") in problems(open_dataset(tmp_path))


def test_an_image_labelled_in_another_format_is_no_background(tmp_path):
    (sets.write_yolo(tmp_path) / "labels/train/a.txt").unlink()
    write(tmp_path / "images/train/a.json", {"shapes": []})
    dataset = open_dataset(tmp_path)
    assert (list(contents(dataset)["train"]), problems(dataset)) == (
        ["b.v2", "empty"],
        [("warning", "other-format")],
    )


def test_a_yaml_from_another_machine_under_another_name(tmp_path):
    labels = sets.write_yolo(tmp_path) / "labels/val/c.txt"
    write(labels, labels.read_text().replace("\n", " 0.1 0.1 0.9 0.9\n"))
    splits = "".join(
        f"{split}: /content/set/images/{split}\n" for split in ("train", "val", "test")
    )
    write(tmp_path / "ships.yaml", f"{splits}names: [car, ship]\nkpt_shape: [2, 2]")
    dataset = open_dataset(tmp_path)
    assert (contents(dataset), problems(dataset)) == (SCENES, [("warning", "missing-split")])


@pytest.mark.parametrize("listing", ["train: images\nval: images", "trainval: images"])
def test_eval_finds_the_held_out_images(listing, tmp_path):
    write(sets.write_yolo(tmp_path, {"": {"a": BOX, "b": BOX, "c": BOX}}) / "data.yaml", listing)
    dataset = open_dataset(tmp_path)
    train, val, *_ = divide(dataset)
    assert len(val) == 1 and split_to_score(dataset, None, trained_on(fingerprint(train)))[:2] == (
        "val",
        val,
    )


def test_visdrones_own_class_list(tmp_path):
    write(sets.write_visdrone(tmp_path) / "classes.txt", "ignored regions\ncar\nship\nothers")
    assert contents(open_dataset(tmp_path)) == SCENES


def test_lists_split_one_coco_file(tmp_path):
    scenes = {"all": dict.fromkeys("abcd", BOX)}
    sets.write_coco(tmp_path, scenes, first_id=5)
    write(tmp_path / "train.txt", "a.png\nb.png")
    write(tmp_path / "test.txt", "c.png")
    dataset = open_dataset(tmp_path)
    assert contents(dataset) == {"train": {"a": BOX, "b": BOX}, "test": {"c": BOX}}
    assert problems(dataset) == [("warning", "unlabelled")]
    assert dataset.category_ids["test"] == [5, 6]


@pytest.mark.parametrize("format", ["coco", "yolo", "dota", "visdrone", "vector"])
@pytest.mark.parametrize("entry", ["b", "b.tif"])
def test_what_a_validation_list_leaves_over_is_trained_on(format, entry, tmp_path):
    getattr(sets, f"write_{format}")(tmp_path, {"scenes": {"a": BOX, "b": BOX}})
    write(tmp_path / "val.txt", entry)
    dataset = open_dataset(tmp_path)
    assert (contents(dataset), problems(dataset)) == ({"train": {"a": BOX}, "val": {"b": BOX}}, [])


def test_a_test_folder_is_not_left_over_for_training(tmp_path):
    sets.write_yolo(tmp_path, {"train": {"a": BOX, "b": BOX}, "test": {"c": BOX}})
    write(tmp_path / "val.txt", "b")
    assert contents(open_dataset(tmp_path)) == {"train": {"a": BOX}, "val": {"b": BOX}}


@pytest.mark.parametrize(
    ("name", "folders", "splits"),
    [
        ("labels.json", ["train", "test"], {"train": ["a"], "test": ["b"]}),
        ("labels.json", ["scenes", "val"], {"train": ["a"], "val": ["b"]}),
        ("labels.json", ["test_site", "test_site"], {"train": ["a", "b"]}),
        ("train.json", ["train", "val"], {"train": ["a", "b"]}),
    ],
)
def test_folders_split_a_coco_file_that_names_no_split(name, folders, splits, tmp_path):
    stems = [f"{folder}/{stem}" for folder, stem in zip(folders, "ab")]
    for stem in stems:
        write_image(tmp_path / f"{stem}.png")
    write(tmp_path / name, sets.coco_document(dict.fromkeys(stems, BOX)))
    assert {split: list(held) for split, held in contents(open_dataset(tmp_path)).items()} == splits


@pytest.mark.parametrize("format", ["coco", "yolo", "dota", "visdrone", "vector"])
def test_a_folder_that_names_no_split_is_trained_on(format, tmp_path):
    scenes = {"extra": {"a": BOX}, "test": {"b": BOX}, "val": {"c": BOX}}
    if format == "coco":
        stems = [f"{folder}/{stem}" for folder, held in scenes.items() for stem in held]
        write(tmp_path / "labels.json", sets.coco_document(dict.fromkeys(stems, BOX)))
        for stem in stems:
            write_image(tmp_path / f"{stem}.png")
    else:
        getattr(sets, f"write_{format}")(tmp_path, scenes)
    expected = {"train": {"a": BOX}, "val": {"c": BOX}, "test": {"b": BOX}}
    assert contents(open_dataset(tmp_path)) == expected


@pytest.mark.parametrize("format", ["yolo", "vector"])
def test_lists_override_folders(format, tmp_path):
    getattr(sets, f"write_{format}")(tmp_path, {"train": {"a": BOX}, "val": {"b": BOX}})
    write(tmp_path / "train.txt", "b")
    write(tmp_path / "val.txt", "a")
    assert contents(open_dataset(tmp_path)) == {"train": {"b": BOX}, "val": {"a": BOX}}


def test_a_coco_file_of_everything_beside_one_for_validation(tmp_path):
    sets.write_coco(tmp_path, {"train": {"a": BOX}, "val": {"b": BOX}, "test": {"c": BOX}})
    for split in ("train", "test"):
        (tmp_path / f"annotations/instances_{split}.json").unlink()
    write(tmp_path / "annotations/all.json", sets.coco_document(dict.fromkeys("abc", BOX)))
    expected = {"train": {"a": BOX}, "val": {"b": BOX}, "test": {"c": BOX}}
    dataset = open_dataset(tmp_path)
    assert contents(dataset) == expected and len(dataset.split("val")) == 1
