"""The same boxes in every format, clean and as users really save them."""

import json
import shutil
from functools import partial

import numpy as np
import pytest

from speckdet.data.opening import open_dataset
from speckdet.errors import SpeckDetError
from speckdet.structures.labels import ANY_CLASS
from support import datasets as sets
from support.datasets import SCENES, contents, problems, write

WRITERS = {
    "coco": sets.write_coco,
    "yolo": sets.write_yolo,
    "dota": sets.write_dota,
    "visdrone": sets.write_visdrone,
    "voc": sets.write_voc,
    "geojson": sets.write_vector,
    "csv": sets.write_csv,
    "labelme": sets.write_labelme,
    "cvat": sets.write_cvat,
    "labelstudio": sets.write_labelstudio,
}
BINARY = {
    "gpkg": partial(sets.write_vector, suffix=".gpkg", crs="EPSG:3857"),
    "shp": partial(sets.write_vector, suffix=".shp", crs="EPSG:3035"),
}


def text_files(root):
    return [
        path
        for path in root.rglob("*")
        if path.suffix in (".txt", ".json", ".xml", ".geojson", ".csv")
    ]


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    write(path, document)


@pytest.mark.parametrize("name", [*WRITERS, *BINARY])
def test_every_format_gives_the_same_set(name, tmp_path):
    dataset = open_dataset((WRITERS | BINARY)[name](tmp_path))
    assert (contents(dataset), dataset.classes, dataset.problems) == (SCENES, sets.CLASSES, [])


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", " \n\n"),
        lambda text: text.replace(" ", "\t").rstrip(),
    ],
    ids=["crlf", "cr", "bom", "blank lines", "tabs"],
)
def test_as_editors_save_them(name, save, tmp_path):
    for path in text_files(WRITERS[name](tmp_path)):
        write(path, save(path.read_text()))
    assert contents(open_dataset(tmp_path)) == SCENES


@pytest.mark.parametrize("name", WRITERS)
def test_upper_case_suffixes(name, tmp_path):
    for path in [path for path in WRITERS[name](tmp_path).rglob("*") if path.is_file()]:
        path.rename(path.with_suffix(path.suffix.upper()))
    assert contents(open_dataset(tmp_path)) == SCENES


@pytest.mark.parametrize("name", WRITERS)
def test_utf16_is_read_right_or_named(name, tmp_path):
    for path in text_files(WRITERS[name](tmp_path)):
        write(path, path.read_text().encode("utf-16"))
    try:
        dataset = open_dataset(tmp_path)
        assert dataset.split("train") and contents(dataset) == SCENES
    except SpeckDetError as error:
        assert "UTF-8" in str(error) and str(tmp_path) in str(error)


@pytest.mark.parametrize("name", WRITERS)
def test_a_label_file_that_is_cut_short_is_an_error(name, tmp_path):
    files = text_files(WRITERS[name](tmp_path))
    path = next(
        p for p in files if p.stem in ("a", "instances_train", "labels", "train", "train_labels")
    )
    write(path, path.read_text()[: -24 if name == "csv" else -12])
    with pytest.raises(SpeckDetError, match=path.name):
        open_dataset(tmp_path).split("train")


def test_coco_ids_in_any_style(tmp_path):
    sets.write_coco(tmp_path, first_id=0)

    def restyle(document):
        for image in document["images"]:
            image.update(id=f"im{image['id']}", file_name="C:\\photos\\" + image["file_name"])
        for annotation in document["annotations"]:
            annotation.update(id=7, image_id=f"im{annotation['image_id']}", segmentation=[[1]])
            annotation["category_id"] = str(90 - 40 * annotation["category_id"])
        document["categories"] = [{"id": 50, "name": "Ship"}, {"id": 90.0, "name": "car"}]

    edit_json(tmp_path / "annotations/instances_val.json", restyle)
    dataset = open_dataset(tmp_path)
    assert contents(dataset) == SCENES
    assert dataset.category_ids == {"train": [0, 1], "val": [90, 50]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 99}, "annotation 1: no image has the id 99"),
        ({"category_id": 99}, "no category has the id 99"),
        ({"bbox": [1, 2, 3]}, "its bbox is"),
        ({"bbox": [1, 2, None, 4]}, "not a number"),
        ({"bbox": [1, 2, float("nan"), 4]}, "not a finite number"),
    ],
)
def test_no_coco_box_is_dropped_silently(change, message, tmp_path):
    path = sets.write_coco(tmp_path) / "annotations/instances_train.json"
    edit_json(path, lambda document: document["annotations"][0].update(change))
    with pytest.raises(SpeckDetError, match=message):
        open_dataset(tmp_path).split("train")


def test_a_coco_size_that_disagrees_with_the_image(tmp_path):
    path = sets.write_coco(tmp_path) / "annotations/instances_val.json"
    edit_json(path, lambda document: document["images"][0].update(width=128, height=96))
    dataset = open_dataset(tmp_path)
    assert len(dataset.split("train")) == 3
    with pytest.raises(SpeckDetError, match="128 x 96 px, but the image is 64 x 48"):
        dataset.split("val")


def test_yolo_as_people_write_it(tmp_path):
    labels = sets.write_yolo(tmp_path) / "labels/train"
    (labels / "empty.txt").unlink()
    shutil.move(tmp_path / "classes.txt", labels)
    write(labels / "README.txt", "Drawn in 2024.")
    write(labels / "a.txt", "0.0" + (labels / "a.txt").read_text()[1:])
    write(labels / "b.v2.txt", f"1 {10.5 / 64} {10 / 48} {12.5 / 64} {10 / 48} {11 / 64} {12 / 48}")
    dataset = open_dataset(tmp_path)
    assert (contents(dataset), dataset.problems) == (SCENES, [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("#VALUE! 0.5 0.5 0.1 0.1", "not a number"),
        ("0 32 24 8 8", "looks like pixels"),
        ("2 0.5 0.5 0.1 0.1", "class 2 is not a whole number from 0 to 1"),
        ("0.5 0.5 0.5 0.1 0.1", "class 0.5"),
        ("0 0,5 0,5 0,1 0,1", "decimals with a point"),
        ("0;0.5;0.5;0.1;0.1", "separated by spaces"),
        ("0 0.5 0.5 0.1 0.1 0.93", "6 value"),
    ],
)
def test_a_bad_yolo_line_is_named(line, message, tmp_path):
    path = sets.write_yolo(tmp_path) / "labels/train/a.txt"
    write(path, path.read_text() + "\n" + line)
    with pytest.raises(SpeckDetError, match=f"a.txt, line 4: .*{message}"):
        open_dataset(tmp_path).split("train")


@pytest.mark.parametrize("separator", [";", "\t", '","'])
def test_visdrone_as_spreadsheets_save_it(separator, tmp_path):
    for path in sets.write_visdrone(tmp_path).glob("*/annotations/*"):
        write(path, (path.read_text() + ",,,,,,,\n").replace(",", separator))
    assert contents(open_dataset(tmp_path)) == SCENES


def test_ignored_regions_in_each_format(tmp_path):
    coco = sets.write_coco(tmp_path / "coco") / "annotations/instances_val.json"
    edit_json(
        coco,
        lambda d: (d["annotations"][0].update(iscrowd="1"), d["annotations"][1].update(ignore=1)),
    )
    write(
        sets.write_voc(tmp_path / "voc") / "Annotations/c.xml",
        sets.voc_text(SCENES["val"]["c"], difficult=1),
    )
    dota = sets.write_dota(tmp_path / "dota") / "val/labelTxt/c.txt"
    write(dota, dota.read_text().replace(" 0\n", " 1\n"))
    drone = sets.write_visdrone(tmp_path / "drone") / "VisDrone2019-DET-val/annotations/c.txt"
    write(drone, "1,1,9,9,0,0,0,0,\n20,20,9,9,0,11,0,0\n")
    for name in ("coco", "voc", "dota", "drone"):
        (sample,) = open_dataset(tmp_path / name).split("val")
        assert sample.labels.ignored.tolist() == [True, True]
    assert (sample.labels.classes == ANY_CLASS).all()


def test_class_names_that_differ_in_case_are_one(tmp_path):
    path = sets.write_dota(tmp_path) / "val/labelTxt/c.txt"
    write(path, path.read_text().replace("ship", "SHIP"))
    dataset = open_dataset(tmp_path)
    assert (contents(dataset), problems(dataset)) == (SCENES, [("repaired", "class-spelling")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f: f.update(
                geometry={"type": "LineString", "coordinates": [[15, 36], [15, 37]]}
            ),
            "feature 1: it is no polygon",
        ),
        (lambda f: f.update(type="feature"), '"Feature" is missing in 1 feature'),
        (lambda f: f.update(geometry=None), "feature 1: it is no polygon"),
        (lambda f: f["properties"].update(Class=None), 'feature 1: its "class" is empty'),
    ],
)
def test_a_bad_feature_is_named(change, message, tmp_path):
    edit_json(sets.write_vector(tmp_path) / "labels.geojson", lambda d: change(d["features"][0]))
    with pytest.raises(SpeckDetError, match=message):
        open_dataset(tmp_path).split("train")


def test_vector_labels_without_their_crs(tmp_path):
    (BINARY["shp"](tmp_path / "shp") / "labels.prj").unlink()
    with pytest.raises(SpeckDetError, match="has no CRS"):
        open_dataset(tmp_path / "shp").split("train")
    edit_json(
        sets.write_vector(tmp_path / "utm", crs="EPSG:32633") / "labels.geojson",
        lambda d: d.pop("crs"),
    )
    with pytest.raises(SpeckDetError, match="don't fit its CRS"):
        open_dataset(tmp_path / "utm").split("train")


def test_a_feature_on_no_scene_is_reported(tmp_path):
    def move(document):
        geometry = document["features"][0]["geometry"]
        geometry["coordinates"] = (np.array(geometry["coordinates"]) + 0.5).tolist()

    edit_json(sets.write_vector(tmp_path) / "labels.geojson", move)
    assert problems(open_dataset(tmp_path)) == [("repaired", "outside")]
