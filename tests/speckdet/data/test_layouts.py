"""Folders and lists as splits, and the layouts that sets are published in."""

from pathlib import Path

import numpy as np
import pytest

import speckdet
from speckdet import SpeckDetError
from speckdet.data.discovery.split_names import named_splits
from speckdet.data.opening import open_dataset
from support import as_user
from support import datasets as sets

STEMS = [f"frame-{letter}" for letter in "abcdefgh"]
LISTS = {"train": STEMS[:4], "val": STEMS[4:6], "test": STEMS[6:]}
SPLIT_SIZES = {split: len(stems) for split, stems in LISTS.items()}


def split_sizes(folder):
    return {name: split["images"] for name, split in as_user.accepted(folder)["splits"].items()}


def targets(number):
    return [(8 + 3 * number, 10, 12 + 3 * number, 14), (50, 45 - 3 * number, 54, 49 - 3 * number)]


def voc(path, shapes):
    """Each shape is the XML inside an object, after its name."""
    objects = "".join(f"<object><name>Target</name>{shape}</object>" for shape in shapes)
    as_user.text(path, f"<annotation><filename>{path.stem}</filename>{objects}</annotation>")


def bndbox(box):
    sides = zip(("xmin", "ymin", "xmax", "ymax"), box)
    inside = "".join(f"<{name}>{value}</{name}>" for name, value in sides)
    return f"<bndbox>{inside}</bndbox>"


def infrared_set(folder, images="images", labels="annotations/bboxes"):
    """Eight grey frames with two small targets each, labelled as VOC."""
    for number, stem in enumerate(STEMS):
        pixels = as_user.noise(number, 64, 64)[..., 0] // 2
        for x0, y0, x1, y1 in targets(number):
            pixels[y0:y1, x0:x1] = 250
        as_user.picture(folder / images / f"{stem}.png", pixels)
        voc(folder / labels / f"{stem}.xml", map(bndbox, targets(number)))
    return folder


def write_lists(folder, lists, name="{}.txt"):
    for split, stems in lists.items():
        as_user.text(folder / name.format(split), "\n".join(stems))


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("Valid val2017 test_2 images", "val val test -"),
        ("bolzano val_gardena test_site valley", "- - - -"),
        ("train val val_gardena", "train val -"),
        ("val_gardena val_di_fassa", "- -"),
        ("train_images test_images train_labels valley", "train test train -"),
        ("DET-train DET-val DET-test-dev test_site-1", "train val test -"),
        ("01_train 02_val 03_test", "train val test"),
        ("TrainSet TestSet", "train test"),
    ],
)
def test_a_name_is_a_split_as_a_whole_or_by_its_siblings(names, splits):
    paths = {Path(name): name for name in names.split()}
    found = named_splits(paths | {Path("elsewhere/train_gardena"): "train_gardena"})
    assert [found[path].split if path in found else "-" for path in paths] == splits.split()


def test_a_place_name_is_no_split(tmp_path):
    for seed, place in enumerate(["bolzano", "merano", "val_gardena"]):
        pixels = as_user.noise(seed, 64, 64)
        as_user.yolo(tmp_path / "folders" / place / f"{seed}.png", pixels, targets(seed))
        as_user.geotiff(tmp_path / "maps" / f"{place}.tif", pixels, at=(100 * seed, 0))
        boxes = np.add(targets(seed), [100 * seed, 0] * 2).tolist()
        as_user.polygons(tmp_path / "maps" / f"{place}_huts.geojson", boxes, [{}, {}])
    assert split_sizes(tmp_path / "folders") == split_sizes(tmp_path / "maps") == {"train": 3}
    for name in ("folders", "maps"):
        with pytest.raises(SpeckDetError, match=r"(?s)no labelled val.*val_gardena.*called val"):
            open_dataset(tmp_path / name).split("val")
    (tmp_path / "folders/merano").rename(tmp_path / "folders/val")
    assert ("warning", "no-split") in sets.problems(open_dataset(tmp_path / "folders"))


@pytest.mark.parametrize("name", ["eval", "dev", "test-dev", "test_set", "Prüfung"])
def test_a_labelled_folder_beside_train_is_asked_about(tmp_path, name):
    for seed, folder in enumerate(["train", "train_aug", name, "background"]):
        boxes = [] if folder == "background" else targets(seed)
        as_user.yolo(tmp_path / folder / f"{seed}.png", as_user.noise(seed, 64, 64), boxes)
    (question,) = as_user.checked(tmp_path)[1].splitlines()
    assert as_user.says(question, f"^/{name}: .*training or for scoring.*data.yaml")
    as_user.text(tmp_path / "data.yaml", f"train: [train, train_aug, background]\nval: {name}")
    assert split_sizes(tmp_path) == {"train": 3, "val": 1}


def test_an_unknown_split_in_a_table_is_asked_about(tmp_path):
    for seed, stem in enumerate("ab"):
        as_user.picture(tmp_path / f"{stem}.png", as_user.noise(seed, 64, 64))
    as_user.text(tmp_path / "labels.csv", "image,x,y,split\na.png,5,9,train\nb.png,30,20,dev")
    assert as_user.says(as_user.checked(tmp_path)[1], "b.png.*is in no split")


@pytest.mark.parametrize("name", ["{}.txt", "Splits/{}.txt", "idx/{}_SIRST.txt", "a/b/{}2017.txt"])
def test_lists_of_images_divide_a_set_wherever_they_lie(tmp_path, name):
    write_lists(infrared_set(tmp_path), LISTS, name)
    assert split_sizes(tmp_path) == SPLIT_SIZES


@pytest.mark.trains
def test_a_run_whose_images_are_now_divided_otherwise_is_told_the_way_back(tmp_path):
    def train(**options):
        speckdet.train(tmp_path / "set", tmp_path / "run", overrides=as_user.QUICK, **options)

    infrared_set(tmp_path / "set")
    train()
    write_lists(tmp_path / "set", LISTS, "splits/{}.txt")
    with pytest.raises(SpeckDetError, match=r"(?s)other data.*val\.txt.*move them out of the set"):
        train(resume=True)
    (tmp_path / "set/splits").rename(tmp_path / "splits")
    train(resume=True)


def test_of_rival_lists_those_of_the_whole_set_are_used_or_both_are_named(tmp_path):
    write_lists(infrared_set(tmp_path), LISTS, "Splits/{}_v2.txt")
    write_lists(tmp_path, {"train": STEMS[4:6], "val": STEMS[:1]}, "Splits/{}_v1.txt")
    assert split_sizes(tmp_path) == SPLIT_SIZES
    write_lists(tmp_path, {"train": STEMS[1:], "val": STEMS[:1]}, "Splits/{}_v1.txt")
    assert as_user.says(as_user.checked(tmp_path)[1], "_v2.txt and .*_v1.txt.*data.yaml")
    as_user.text(tmp_path / "data.yaml", "train: Splits/train_v1.txt\nval: Splits/val_v1.txt")
    assert split_sizes(tmp_path) == {"train": 7, "val": 1}


@pytest.mark.parametrize(
    "masks", ["SIRST/PaletteMask/{}.png", "SIRST/BBox/{}.png", "Frames/{}.bmp"]
)
def test_labels_go_to_the_photo_and_not_to_its_mask(tmp_path, masks):
    infrared_set(tmp_path, "Frames", "SIRST/BBox")
    for number, stem in enumerate(STEMS):
        mask = np.zeros((64, 64), np.uint8)
        for x0, y0, x1, y1 in targets(number):
            mask[y0:y1, x0:x1] = 255
        as_user.picture(tmp_path / masks.format(stem), mask)
    dataset = open_dataset(tmp_path)
    assert [s.path for s in dataset.split("train")] == sorted(tmp_path.glob("Frames/*.png"))
    assert sets.problems(dataset) == [("repaired", "masks")]


def test_a_photo_with_nodata_in_its_middle_is_no_mask(tmp_path):
    for year in (2020, 2021):
        pixels = as_user.noise(year, 600, 600)
        if year == 2021:
            pixels[30:570, 30:570] = 0
        as_user.yolo(tmp_path / f"{year}/tile.png", pixels, targets(0))
    assert split_sizes(tmp_path) == {"train": 2}


@pytest.mark.parametrize(
    ("boxes", "rival"), [("annotations/bboxes", "annotations/masks"), ("labels", "labels_old")]
)
def test_parallel_folders_of_labels_are_one_question(tmp_path, boxes, rival):
    infrared_set(tmp_path, labels=boxes)
    for stem in STEMS:
        voc(tmp_path / rival / f"{stem}.xml", [bndbox((1, 1, 60, 60))])
    assert as_user.says(as_user.checked(tmp_path)[1], f"^/{boxes} and /{rival} both.*--data")
    assert [as_user.accepted(tmp_path / name)["objects"] for name in (boxes, rival)] == [16, 8]


def test_a_background_with_a_shapeless_object_is_empty(tmp_path):
    sky = as_user.noise(99, 64, 64)[..., 0] // 2
    as_user.picture(infrared_set(tmp_path) / "images/sky.png", sky)
    labels = tmp_path / "annotations/bboxes/sky.xml"
    voc(labels, ["<pixels><id>0</id></pixels>"])
    summary = as_user.accepted(tmp_path)
    assert (summary["empty_images"], summary["objects"]) == (1, 16)
    for shape in (
        "<centroid><xc>5</xc><yc>5</yc></centroid>",
        "<rect><left>5</left><top>5</top></rect>",
        "<pixels><id>0</id><mask>5 5 6 5</mask></pixels>",
        '<circle col="5" row="5"/>',
    ):
        voc(labels, [shape])
        assert "it has no <bndbox/xmin>" in as_user.checked(tmp_path)[1]


def test_many_problems_of_one_kind_are_a_few_lines(cli, tmp_path):
    infrared_set(tmp_path)
    for number in range(300):
        voc(tmp_path / f"annotations/bboxes/lost-{number}.xml", [bndbox((5, 5, 9, 9))])
    assert len(cli("check", tmp_path, "--json", status=1).json["problems"]) == 300
    printed = cli("check", tmp_path, status=1).out
    assert "300 problems" in printed and printed.count(".xml") == 3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
@pytest.mark.parametrize("format", ["coco", "csv", "cvat", "labelstudio", "labelme", "yolo"])
def test_a_split_whose_labels_cant_be_read_is_not_taken_for_unlabelled(tmp_path, format, encoding):
    getattr(sets, f"write_{format}")(tmp_path)
    (path,) = (
        path
        for path in tmp_path.rglob("*.*")
        if "val" in str(path.relative_to(tmp_path)) and path.suffix != ".png"
    )
    path.write_bytes(path.read_text().encode(encoding))
    assert as_user.says(as_user.checked(tmp_path)[1], f"{path.name}.*Save it as UTF-8")


@pytest.mark.parametrize(
    "names", [["huts_2021"], ["huts_2021", "barns_2022"], ["huts_2021", "barns"], ["sheet_2021"]]
)
def test_a_number_in_a_name_takes_no_scenes_labels_away_in_silence(tmp_path, names):
    for number in range(2):
        pixels = as_user.noise(number, 64, 64)
        as_user.geotiff(tmp_path / f"sheet_{2021 + number}.tif", pixels, at=(64 * number, 0))
    for name, y in zip(names, (5, 30)):
        boxes = [(5, y, 9, y + 4), (75, y, 79, y + 4)]
        as_user.polygons(tmp_path / f"{name}.geojson", boxes, [{}, {}])
    assert "lie only on others, such as sheet_2022.tif" in as_user.checked(tmp_path)[1]
    for number, name in enumerate(names):
        (tmp_path / f"{name}.geojson").rename(tmp_path / f"{'ab'[number]}-labels.geojson")
    assert as_user.accepted(tmp_path)["objects"] == 2 * len(names)
