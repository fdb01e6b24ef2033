"""Points and oriented boxes in every format that has them, and which shape a set is read as."""

import math

import numpy as np
import pyproj
import pytest
import shapely

from speckdet import SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from support.datasets import HEIGHT, UTM, WIDTH, features, noise, write, write_raster
from support.turned import polygon, ring

POINTS = [[10.5, 20.0], [40.0, 7.25]]
#: 30 degrees clockwise on the screen, which is how labelling tools count.
TURNED = [30, 20, 24, 8, -30]
X, Y, LENGTH, BREADTH, _ = TURNED
CORNERS = ring(TURNED)
LONLAT = [
    pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(*UTM @ tuple(p))
    for p in POINTS
]


def coco(*annotations):
    return {
        "images": [{"id": 1, "file_name": "a.tif"}],
        "categories": [{"id": 1, "name": "tree"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": 1, **own} for n, own in enumerate(annotations)
        ],
    }


def cvat(shapes):
    image = f'<image name="a.tif" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>'
    return f"<annotations>{image}</annotations>"


def voc(shape):
    return f"<annotation><object><name>tree</name>{shape}</object></annotation>"


def labelme(kind, *outlines):
    return {"shapes": [{"label": "tree", "shape_type": kind, "points": own} for own in outlines]}


def vector(*shapes):
    document = features([{"class": "tree"}] * len(shapes))
    for feature, shape in zip(document["features"], shapes):
        feature["geometry"] = shapely.transform(
            shape, lambda xy: np.column_stack(UTM @ tuple(xy.T))
        ).__geo_interface__
    return document


def table(header, rows, line="{},{}"):
    return "\n".join([header, *(line.format(*row) for row in rows)])


def studio(*values):
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    results = [{"id": str(n), **size, "value": value} for n, value in enumerate(values)]
    return [{"data": {"image": "a.tif"}, "annotations": [{"result": results}]}]


def read(root, name, content, **options):
    write_raster(root / "a.tif", noise(0))
    write(root / name, content)
    dataset = open_dataset(root, LabelOptions(**options))
    return dataset.shape, dataset.split("train")[0].labels


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.geojson", vector(*shapely.points(POINTS))),
        ("a.geojson", vector(shapely.multipoints(POINTS))),
        ("labels.csv", table("filename,X,Y,class", POINTS, "a.tif,{},{},tree")),
        ("labels.csv", table("image_path,geometry,label", POINTS, "a.tif,POINT ({} {}),tree")),
        ("a.csv", table("x,y", POINTS)),
        ("trees.csv", table("Longitude,Latitude", LONLAT)),
        (
            "trees.csv",
            table("\ufeffid;lat;lon;species", LONLAT, "1;{1};{0};tree").replace(".", ","),
        ),
        ("a.json", labelme("point", *([point] for point in POINTS))),
        ("annotations.xml", cvat('<points label="tree" points="10.5,20;40,7.25"/>')),
        ("train.json", coco(*({"keypoints": [*point, 2]} for point in POINTS))),
        (
            "train.json",
            coco(*({"keypoints": [*point, 2, 0, 0, 0], "bbox": [0] * 4} for point in POINTS)),
        ),
        (
            "tasks.json",
            studio(
                *(
                    {
                        "x": 100 * x / WIDTH,
                        "y": 100 * y / HEIGHT,
                        "width": 0.3,
                        "keypointlabels": ["tree"],
                    }
                    for x, y in POINTS
                )
            ),
        ),
    ],
)
def test_points(name, content, tmp_path):
    shape, labels = read(tmp_path, name, content)
    assert shape == "point"
    np.testing.assert_allclose(labels.geometry, POINTS, atol=0.01)


UPRIGHT = [X - LENGTH / 2, Y - BREADTH / 2, X + LENGTH / 2, Y + BREADTH / 2]
BNDBOX = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(
    *UPRIGHT
)
OCTAGON = polygon(X, Y, LENGTH - 2, BREADTH - 2, -30).buffer(1, join_style="bevel")


@pytest.mark.parametrize(
    ("name", "content", "by_default"),
    [
        ("a.txt", " ".join(map(str, CORNERS.ravel())) + " tree 0", "box"),
        ("a.txt", "0 " + " ".join(map(str, (CORNERS / [WIDTH, HEIGHT]).ravel())), "box"),
        ("a.geojson", vector(OCTAGON), "box"),
        ("a.json", labelme("polygon", shapely.get_coordinates(OCTAGON).tolist()), "box"),
        (
            "train.json",
            coco({"bbox": [*UPRIGHT[:2], LENGTH, BREADTH], "attributes": {"rotation": 30}}),
            "box",
        ),
        (
            "train.json",
            coco({"bbox": [17, 10, 26, 20], "segmentation": [CORNERS.ravel().tolist()]}),
            "box",
        ),
        (
            "a.xml",
            voc(
                f"{BNDBOX}<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"
            ),
            "box",
        ),
        ("train.json", coco({"bbox": TURNED}), "oriented"),
        (
            "a.xml",
            voc(
                f"<robndbox><cx>{X}</cx><cy>{Y}</cy><w>{LENGTH}</w><h>{BREADTH}</h>"
                f"<angle>{math.pi / 6}</angle></robndbox>"
            ),
            "oriented",
        ),
        (
            "annotations.xml",
            cvat(
                '<box label="tree" xtl="{}" ytl="{}" xbr="{}" ybr="{}" rotation="30"/>'.format(
                    *UPRIGHT
                )
            ),
            "oriented",
        ),
    ],
)
def test_oriented_boxes(name, content, by_default, tmp_path):
    assert read(tmp_path, name, content)[0] == by_default
    assert read(tmp_path, name, content, model_shape="box")[0] == "box"
    for options in ({"shape": "oriented"}, {"model_shape": "oriented"}):
        np.testing.assert_allclose(
            read(tmp_path, name, content, **options)[1].rotated, [TURNED], atol=0.01
        )
    np.testing.assert_allclose(
        read(tmp_path, name, content, shape="point")[1].geometry, [[X, Y]], atol=0.01
    )


def test_a_box_with_a_keypoint_is_a_box_until_points_are_asked_for(tmp_path):
    content = coco({"bbox": [1, 2, 20, 30], "keypoints": [5, 6, 2]})
    assert read(tmp_path, "train.json", content)[1].geometry.tolist() == [[1, 2, 21, 32]]
    assert read(tmp_path, "train.json", content, shape="point")[1].geometry.tolist() == [[5, 6]]
    assert read(tmp_path, "train.json", content, model_shape="oriented")[0] == "box"


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        (
            "a.geojson",
            vector(OCTAGON, shapely.Point(5, 5)),
            {},
            "feature 2: it is a point.*--shape point",
        ),
        ("a.csv", table("x,y", POINTS), {"shape": "box"}, "can't be read as upright boxes"),
        ("a.csv", table("x,y", LONLAT), {}, "name the columns longitude and latitude"),
        ("a.csv", table("x,y", [UTM @ tuple(p) for p in POINTS]), {}, "places on a map"),
        (
            "a.csv",
            table("lon,lat", [UTM @ tuple(p) for p in POINTS]),
            {},
            "line 2: it is no longitude",
        ),
    ],
)
def test_what_is_unclear_is_named(name, content, options, message, tmp_path):
    with pytest.raises(SpeckDetError, match=f"{name}.*{message}"):
        read(tmp_path, name, content, **options)


def test_a_table_of_places_beside_other_labels_is_not_labels(tmp_path):
    write(tmp_path / "tiles.csv", table("lon,lat", LONLAT))
    assert read(tmp_path, "a.geojson", vector(OCTAGON))[0] == "box"


@pytest.mark.parametrize("shape", ["oriented", "point"])
def test_the_coco_copy_keeps_the_shape(shape, cli, tmp_path):
    expected = read(tmp_path / "set", "a.geojson", vector(OCTAGON), shape=shape)[1]
    assert (
        cli(
            "check", tmp_path / "set", "--shape", shape, "--output", tmp_path / "coco", "--json"
        ).json["shape"]
        == shape
    )
    copy = open_dataset(tmp_path / "coco").split("train")[0]
    np.testing.assert_allclose(copy.labels.geometry, expected.geometry, atol=1e-3)
