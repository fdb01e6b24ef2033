"""What labelling tools and spreadsheets really write."""

import numpy as np
import pytest

from speckdet import SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.summary import summarize
from support import datasets as sets
from support.datasets import SCENES, contents, features, noise, problems, write, write_image

TURN = "<attribute><name>rotation</name><value>90.0</value></attribute>"
BARGE = "<bndbox><xmin>20</xmin><ymin>22</ymin><xmax>40</xmax><ymax>26</ymax></bndbox>"


def coco(annotation, categories=({"id": 1, "name": "barge"},)):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [20, 22, 20, 4], **annotation}
    return {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": list(categories),
        "annotations": [box],
    }


def voc(inside, name="barge", file="a.png"):
    one = f"<object><name>{name}</name>{inside}</object>"
    return f"<annotation><filename>{file}</filename>{one}</annotation>"


def read(folder, name, content, **options):
    write_image(folder / "a.png")
    write(folder / name, content)
    return open_dataset(folder, LabelOptions(**options))


def boxes(dataset):
    return [box for sample in dataset.split("train") for box in sample.truth.boxes.tolist()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.json", coco({"attributes": {"occluded": False, "rotation": 90.0}})),
        (
            "a.xml",
            voc(BARGE + f"<attributes>{TURN}</attributes>"),
        ),
        (
            "annotations.xml",
            '<annotations><image name="a.png"><box label="b" xtl="20" ytl="22" xbr="40" '
            'ybr="26" rotation="90"/></image></annotations>',
        ),
        # Label Studio turns a box about its first corner.
        ("project.json", [sets.studio_task("a.png", [(0, 32, 14, 52, 18)], rotation=90)]),
    ],
    ids=["coco", "voc", "cvat", "labelstudio"],
)
def test_rotation_attribute(name, content, tmp_path):
    np.testing.assert_allclose(boxes(read(tmp_path, name, content)), [[28, 14, 32, 34]], atol=1e-3)


@pytest.mark.parametrize(("area", "used"), [(64 * 48, 80), (0.026, 80), (51, 51)])
def test_area_that_is_not_the_objects(area, used, tmp_path):
    dataset = read(tmp_path, "labels.json", coco({"area": area}))
    assert dataset.split("train")[0].truth.stated_areas.tolist() == [used]
    assert problems(dataset) == ([] if area == used else [("repaired", "odd-area")])


def test_roboflow_parent_category(tmp_path):
    parent = {"id": 0, "name": "waterway", "supercategory": "none"}
    children = [
        {"id": k, "name": name, "supercategory": "waterway"}
        for k, name in ((1, "barge"), (2, "raft"))
    ]
    dataset = read(tmp_path, "labels.json", coco({}, [parent, *children]))
    assert (dataset.classes, dataset.category_ids) == (["barge", "raft"], {"train": [1, 2]})


def test_yaml_that_lists_images(tmp_path):
    for name in "ab":
        write_image(tmp_path / f"images/{name}.jpg")
        write(tmp_path / f"labels/{name}.txt", "0 0.5 0.5 0.1 0.1\n")
    write(tmp_path / "data.yaml", "train:\n  - images/a.jpg\n  - images/b.jpg\nnames: [barge]\n")
    assert len(boxes(open_dataset(tmp_path))) == 2


def test_cvat_xml(tmp_path):
    write_image(tmp_path / "images/frame_000003.png")
    box = 'xtl="3" ytl="4" xbr="7" ybr="9"'
    track = (
        f'<track label="car"><box frame="3" outside="0" {box}/><box frame="4" outside="1" '
        f"{box}/></track>"
    )
    shapes = (
        '<tag label="day"/><polygon label="car" points="1,2;9,2;5,8"/><ellipse label="car" '
        'cx="9" cy="9" rx="2" ry="3"/>'
    )
    dataset = read(
        tmp_path,
        "annotations.xml",
        f'<annotations>{track}<image name="a.png">{shapes}</image></annotations>',
    )
    assert boxes(dataset) == [[1, 2, 9, 8], [7, 6, 11, 12], [3, 4, 7, 9]]


def test_voc_names_one_of_two_images(tmp_path):
    write_image(tmp_path / "a.tif", noise(1))
    assert {
        s.path.name: len(s.truth)
        for s in read(tmp_path, "a.xml", voc(BARGE, file="a.tif"), unlabelled="skip").split("train")
    } == {"a.tif": 1}


def test_voc_declared_as_gbk(tmp_path):
    dataset = read(
        tmp_path, "a.xml", ('<?xml version="1.0" encoding="GBK"?>' + voc(BARGE, "船")).encode("gbk")
    )
    with pytest.raises(SpeckDetError, match=r"a.xml: .*Save it as UTF-8"):
        dataset.split("train")


def test_percent_encoded_label_name(tmp_path):
    write_image(tmp_path / "images/baía.png")
    write(tmp_path / "labels/ba%C3%ADa.txt", "0 0.5 0.5 0.25 0.25\n")
    assert boxes(open_dataset(tmp_path)) == [[24, 18, 40, 30]]


@pytest.mark.parametrize(
    "text",
    [
        "image_path,xmin,ymin,xmax,ymax,label\na.png,4,6,12.5,18,Tree",
        "\ufeffFile Name;XMin;YMin;XMax;YMax;Class\r\n;;;;;\r\na.png;4;6;12,5;18;Tree\r\n;;;;;\r\n",
        'sep=\t\nTrees of 2024\n\nimage\tx\ty\tw\th\tlabel\n"a.png"\t4\t6\t8.5\t12\tTree',
        'image_id,width,height,bbox,class\na,64,48,"[4.0, 6.0, 8.5, 12.0]",Tree',
        'id,image_id,geometry,class\n1,a.png,"[(4, 6), (12.5, 6), (12.5, 18), (4, 18)]",Tree',
        ",filename, x_center, y_center, width, height, class\n0, C:\\set\\a.png, 8.25, 12, "
        "8.5, 12, Tree",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,Tree,0.0625,0.1953125,0.125,0.375",
        "filename,xmin,ymin,xmax,ymax,width,height,class\na.png,4,6,12.5,18,8.5,12,Tree",
    ],
)
def test_a_table_as_people_have_it(text, tmp_path):
    dataset = read(tmp_path, "labels.csv", text)
    assert (boxes(dataset), dataset.classes, dataset.problems) == ([[4, 6, 12.5, 18]], ["Tree"], [])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.png;4;6;1,250;18;t", "or a thousands mark"),
        ("a.png;1.010;6;1.040;18;t", "or a thousands mark"),
        ("a.png;4;6;;18;t", "not a number"),
        ("a.png;4;6;9;18;", "class is empty"),
    ],
)
def test_a_doubtful_row_is_named(row, message, tmp_path):
    with pytest.raises(SpeckDetError, match=f"labels.csv, line 2: .*{message}"):
        read(tmp_path, "labels.csv", f"file;xmin;ymin;xmax;ymax;class\n{row}").split("train")


def test_converted_labels_come_before_those_that_they_came_from(tmp_path):
    sets.write_csv(sets.write_yolo(tmp_path))
    assert [open_dataset(tmp_path, LabelOptions(format=name)).format for name in (None, "csv")] == [
        "yolo",
        "csv",
    ]


def test_a_task_that_nobody_has_done_is_no_background(tmp_path):
    write_image(tmp_path / "b.png")
    tasks = [
        sets.studio_task("a.png", [(0, 4, 4, 9, 9)]),
        sets.studio_task("b.png", []) | {"annotations": []},
    ]
    assert [
        sample.path.name for sample in read(tmp_path, "project.json", tasks).split("train")
    ] == ["a.png"]


def test_wind_turbines_as_they_lie(real_data):
    summary = summarize(open_dataset(real_data("wind-turbines")))
    assert ([split["images"] for split in summary["splits"].values()], summary["objects"]) == (
        [392, 80],
        476,
    )


@pytest.mark.parametrize(
    "writer", [sets.write_vector, sets.write_csv, sets.write_dota, sets.write_voc]
)
def test_check_writes_any_set_as_coco(writer, cli, tmp_path):
    for _ in range(2):
        cli("check", writer(tmp_path / "set"), "--output", tmp_path / "coco")
    copy = open_dataset(tmp_path / "coco")
    assert (copy.format, contents(copy), copy.problems) == ("coco", SCENES, [])
    mine = write(tmp_path / "coco/annotations/val.json", "corrected")
    assert (
        "won't be replaced"
        in cli("check", tmp_path / "set", "--output", tmp_path / "coco", status=1).err
    )
    assert mine.read_text() == "corrected"


def test_images_that_a_table_leaves_out(tmp_path):
    sets.write_csv(tmp_path, {"train": {"a": [(0, 4, 4, 9, 9)]}, "val": {"b": [(0, 4, 4, 9, 9)]}})
    for name in ("train/c", "train/d", "val/e"):
        write_image(tmp_path / f"images/{name}.png")
    with pytest.raises(SpeckDetError, match="are in no label file"):
        open_dataset(tmp_path).split("train")
    read = contents(open_dataset(tmp_path, LabelOptions(unlabelled="empty")))
    assert {split: list(held) for split, held in read.items()} == {
        "train": ["a", "c", "d"],
        "val": ["b", "e"],
    }
    with pytest.raises(SpeckDetError, match=r"val_labels.csv may label"):
        open_dataset(tmp_path / "train_labels.csv", LabelOptions(unlabelled="empty"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,x,y,w,h\na.png,.5,.5,.1,.1", "centres or corners"),
        ("file,bbox\n" + 'a.png,"[20,20,30,30]"\n' * 5, "two corners"),
    ],
)
def test_a_table_with_two_readings(text, message, tmp_path):
    with pytest.raises(SpeckDetError, match=message):
        read(tmp_path, "labels.csv", text).split("train")


def test_a_stray_vector_file_does_not_outrank_a_table(tmp_path):
    write(sets.write_csv(tmp_path) / "boundary.geojson", features([{}]))
    with pytest.raises(SpeckDetError, match="several formats"):
        open_dataset(tmp_path)


def test_a_table_as_text_with_splits_and_a_spreadsheets_own_words(tmp_path):
    rows = ["file\txmin\tymin\txmax\tymax\tclass\tsplit\tignore"]
    for seed, (name, split, mark) in enumerate(
        [("a", "train", "FALSCH"), ("b", "Validation", "WAHR")]
    ):
        sets.write_image(tmp_path / f"{name}.png", sets.noise(seed))
        rows.append(f"{name}.png\t1\t1\t9\t9\tcar\t{split}\t{mark}")
    sets.write(tmp_path / "labels.txt", "\r\n".join(rows))
    splits = open_dataset(tmp_path).splits
    ignored = {name: held[0].truth.ignored.tolist() for name, held in splits.items()}
    assert ignored == {"train": [False], "val": [True]}

    sets.write(tmp_path / "labels.txt", "\n".join([*rows, "a.png\t\t\t\t\tcar\ttrain"]))
    with pytest.raises(SpeckDetError, match="line 4: it has a class but no box"):
        open_dataset(tmp_path).split("train")
