"""A table's column means what its whole header says, and no column of geometry is passed over."""

import re

import pytest

from speckdet import SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from support import as_user

CORNERS = "filename,xmin,ymin,xmax,ymax"
TRIANGLES = "((10 10,20 10,20 20,10 10)),((210 210,220 210,220 220,210 210))"


def read_table(folder, *rows, **options):
    """The shapes in pixels, and the classes."""
    as_user.picture(folder / "a.jpg", as_user.noise())
    as_user.text(folder / "labels.csv", "\n".join(rows) + "\n")
    dataset = open_dataset(folder, LabelOptions(**options))
    return dataset.split("train")[0].truth.geometry.round(3).tolist(), dataset.classes


@pytest.mark.parametrize(
    ("header", "row", "shapes"),
    [
        ("geometry", f'"MULTIPOLYGON ({TRIANGLES})"', [[10, 10, 20, 20], [210, 210, 220, 220]]),
        ("geometry", '"POLYGON Z ((11 11 0,20 11 0,20 20 0,11 11 0))"', [[11, 11, 20, 20]]),
        ("WKT", '"multipoint m ((5 6 1),(70 8 1))"', [[5, 6], [70, 8]]),
        ("bbox", '"{""height"": 10, ""left"": 9, ""top"": 15, ""width"": 12}"', [[9, 15, 21, 25]]),
        ("bbox", "\"{'ymax': 25, 'xmin': 9, 'ymin': 15, 'xmax': 21}\"", [[9, 15, 21, 25]]),
        ("bbox", "[ 9. 15. 12. 10.]", [[9, 15, 21, 25]]),
        ("x (center),y (center),width,height", "50,50,20,20", [[40, 40, 60, 60]]),
        ("X Min (px),Y Min (px),X Max [px],y_max_px", "1,2,30,40", [[1, 2, 30, 40]]),
        ("cx,cy,w,h,angle", "50,50,20,20,0.0", [[40, 40, 60, 60]]),
        ("x,y,height", "50,60,12.5", [[50, 60]]),
        ("xmin,ymin,xmax,ymax,cx,cy,box_id,score", "1,2,31,40,16,21,7,0.9", [[1, 2, 31, 40]]),
        ("x1,y1,x2,y2,geometry", '1,2,9,9,"POLYGON ((1 2,9 2,9 9,1 2))"', [[1, 2, 9, 9]]),
    ],
)
def test_a_table_with_one_reading_is_read(tmp_path, header, row, shapes):
    assert read_table(tmp_path, f"image,label,{header}", f"a.jpg,car,{row}") == (shapes, ["car"])


def test_headers_in_the_plural(tmp_path):
    rows = ["images,x,y,labels", "a.jpg,20,50,1", "a.jpg,70,50,1"]
    assert read_table(tmp_path, *rows) == ([[20, 50], [70, 50]], ["1"])


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("width,height,x,y", "400,300,50,60", "image_width"),
        ("cx,cy,w,h,angle", "100,100,40,8,90", '"angle" may be'),
        ("cx,cy,w,h,Rotation (deg)", "100,100,40,8,0.5", '"Rotation (deg)" may be'),
        ("x,y,radius", "100,100,4", '"radius" may be'),
        ("x,y,box_w,box_h", "100,100,4,4", '"box_w" and "box_h" may be'),
        ("x,y,dx,dy", "32,92,42,33", '"dx" and "dy" may be'),
        ("x,y,Breite,Hoehe", "32,92,42,33", '"Breite" and "Hoehe" may be'),
        ("cx,cy,w,h,heading", "100,100,40,8,270", '"heading" may be'),
        ("xmin,ymin,xmax,ymax,r", "100,100,140,108,-0.7", '"r" may be'),
        ("x,y,Umriss", '5,5,"[1, 1, 9, 1, 9, 9]"', '"Umriss" may be'),
        ("x,y,width,height,original_width", "5.33333,15.33333,7,5.5,400", "percentages"),
        ("x (%),y (%),width (%),height (%)", "50,50,5,5", "x (%),y (%)"),
        ("x,y,x", "50,50,5", "two columns are called x"),
        ("xmin,ymin,xmax,ymax,cx,cy", "1,2,31,40,99,99", "give different places"),
        ("geometry", '"LINESTRING (1 1,20 20)"', "no polygon and no point"),
        ("geometry", '"POLYGON ((1 1,20 1,20 20"', "not valid WKT"),
        ("bbox", "\"{'x': 9, 'y': 9, 'w': 5, 'h': 5, 'angle': 30}\"", "is no box"),
        ("bbox", '"[1, 2, 3, 4 px]"', "'px' is not a number"),
    ],
)
def test_a_doubtful_table_is_asked_about(tmp_path, header, row, cause):
    with pytest.raises(SpeckDetError, match=re.escape(cause)):
        read_table(tmp_path, f"filename,class,{header}", f"a.jpg,car,{row}")


@pytest.mark.parametrize("last_note", ["", '"small', '5"'])
def test_a_stray_quote_swallows_no_rows(tmp_path, last_note):
    rows = [f"a.jpg,{x},10,{x + 10},20,car,{note}" for x, note in ((10, '"big'), (50, last_note))]
    with pytest.raises(SpeckDetError, match=r"line 2.*quotes"):
        read_table(tmp_path, f"{CORNERS},class,note", *rows)


@pytest.mark.parametrize(
    ("header", "cells", "classes"),
    [
        ("name,type", ["ship 1,ship", "ship 2,ship", "ship 3,ship"], ["ship"]),
        ("label,category", ["s1,ship", "s2,ship", "s3,raft"], ["raft", "ship"]),
        ("label,note", ["bus,a", "car,b", "ship,c", "van,d"], ["bus", "car", "ship", "van"]),
        ("class,note", ["caf\u00e9,a", "cafe\u0301,b"], ["cafe\u0301"]),
        ("Object Class,labelled_by", ["car,ann", "bus,ann", "car,bo"], ["bus", "car"]),
    ],
)
def test_the_class_column_is_told_by_what_it_holds(tmp_path, header, cells, classes):
    rows = [f"a.jpg,{20 * n},10,{20 * n + 10},20,{cell}" for n, cell in enumerate(cells)]
    assert read_table(tmp_path, f"{CORNERS},{header}", *rows)[1] == classes


def test_two_columns_that_could_be_the_class_are_asked_about(tmp_path):
    cells = ["oak,old", "oak,young", "elm,old"]
    rows = [f"a.jpg,{20 * n},10,{20 * n + 10},20,{cell}" for n, cell in enumerate(cells)]
    table = [f"{CORNERS},Tree Species,type", *rows]
    with pytest.raises(SpeckDetError, match="--class-field"):
        read_table(tmp_path, *table)
    assert read_table(tmp_path, *table, class_field="Tree Species")[1] == ["elm", "oak"]


def test_a_short_table_takes_its_class_from_the_same_column_as_the_others(tmp_path):
    plots = {"a": ["oak", "elm", "ash", "fir"], "b": ["oak", "oak", "elm", "oak"]}
    for seed, (plot, names) in enumerate(plots.items()):
        as_user.picture(tmp_path / f"{plot}.jpg", as_user.noise(seed))
        rows = [f"{20 * n},50,{name}" for n, name in enumerate(names, 1)]
        as_user.text(tmp_path / f"{plot}.csv", "\n".join(["x,y,name", *rows]))
    assert as_user.accepted(tmp_path)["classes"] == {"ash": 1, "elm": 2, "fir": 1, "oak": 4}


def test_of_two_columns_named_as_the_class_the_one_that_is_read_is_said(tmp_path):
    table = [f"{CORNERS},label,category", "a.jpg,10,10,20,20,car,vehicle"]
    assert read_table(tmp_path, *table)[1] == ["vehicle"]
    (choice,) = open_dataset(tmp_path).choices()
    assert '"category". --class-field' in choice


def test_an_index_of_the_tiles_beside_a_table_is_no_table_of_labels(tmp_path):
    as_user.text(tmp_path / "tiles.csv", "filename,x_offset,y_offset\na.jpg,512,1024\n")
    assert read_table(tmp_path, f"{CORNERS},class", "a.jpg,1,2,9,9,car")[0] == [[1, 2, 9, 9]]


def with_column(folder, shape, values, **options):
    """Two images with three objects each, and one more column."""
    as_user.picture(folder / "b.jpg", as_user.noise(1))
    rows = [f"filename,class,{'x,y' if shape == 'points' else 'x,y,w,h'},wert"]
    for number, value in enumerate(values):
        size = "" if shape == "points" else f",{10 + 3 * number},8"
        rows.append(f"{'ab'[number // 3]}.jpg,car,{50 + 40 * number},60{size},{value}")
    return read_table(folder, *rows, **options)


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ("points", [1, 2, 3, 4, 5, 6]),
        ("points", [0, 1, 2, 0, 1, 2]),
        ("points", [0, 1, 1, 0, "", 1]),
        ("points", [60, 60, 60, 80, 80, 80]),
        ("points", [400] * 6),
        ("points", ["2024-06-01 10:00:00"] * 6),
        ("boxes", [0, 2, 1, 0, 3, 2]),
        ("boxes", [80, 104, 128, 152, 176, 200]),
        ("boxes", [1999, 2020, 2003, 2020, 2011, 2001]),
    ],
)
def test_numbers_that_are_no_size_or_angle_raise_no_question(tmp_path, shape, values):
    shapes, _ = with_column(tmp_path, shape, values)
    assert [row[:2] for row in shapes] == [[50, 60], [90, 60], [130, 60]]


@pytest.mark.parametrize("shape", ["points", "boxes"])
@pytest.mark.parametrize("values", [[12, 30, 7, 12, 45, 9], [20] * 6, [0, 0, 0.4, 0, "", 1.2]])
def test_numbers_that_may_be_a_size_or_angle_are_asked_about(tmp_path, shape, values):
    with pytest.raises(SpeckDetError, match='"wert" may be a part'):
        with_column(tmp_path, shape, values)
    assert with_column(tmp_path, shape, [12, 30, 12] * 2, class_field="wert")[1] == ["12", "30"]


def test_numbers_that_end_at_100_are_pixels_only_if_the_header_says_so(tmp_path):
    rows = [f"a.jpg,{x},{90 - x},5,5" for x in range(10, 90, 5)]
    with pytest.raises(SpeckDetError, match=r"labels.csv.*percentages.*x \(px\)"):
        read_table(tmp_path, "image,x,y,w,h", *rows)
    assert read_table(tmp_path, "image,x (px),y (px),w,h", *rows)[0][0] == [10, 80, 15, 85]


@pytest.mark.parametrize(
    "rows",
    [
        ["image,id,label", 'a.jpg,1,"[{""x"": 5, ""y"": 9, ""width"": 7, ""height"": 5}]"'],
        ["filename,region_id,region_shape_attributes", 'a.jpg,0,"{""name"":""rect"",""x"":3}"'],
    ],
)
def test_a_labelling_tools_own_table_is_told_what_to_export(tmp_path, rows):
    with pytest.raises(SpeckDetError, match=r"Label Studio as JSON.*VIA.*COCO"):
        read_table(tmp_path, *rows)
