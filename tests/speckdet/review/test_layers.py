"""`speckdet count`, and correcting the windows in QGIS."""

import shutil
import sqlite3

import numpy as np
import pyogrio.raw
import pytest
import shapely

from speckdet import Review, SpeckDetError
from support import as_user, squares

FIELD = squares.field()


def started(tmp_path, shape="box"):
    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    return Review(tmp_path / "review", scene, model=squares.model(shape), seed=0)


def draw_objects(path, truth, names=None):
    """Replaces the objects, as a person does who draws them all anew."""
    shapes = (
        shapely.points(truth.centres) if truth.kind == "point" else shapely.polygons(truth.corners)
    )
    origin = [as_user.EAST, as_user.NORTH]
    shapes = shapely.transform(shapes, lambda xy: origin + as_user.METRES * xy * [1, -1])
    names = names or [squares.CLASSES[number].title() for number in truth.classes]
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        [np.array(names, object)],
        ["class"],
        layer="objects",
        geometry_type=shapes[0].geom_type,
        crs=as_user.CRS,
    )


def tick(path, where="1", field="done", value=1):
    database = sqlite3.connect(path)
    for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
        database.create_function(name, 1, lambda _: 0)  # Its triggers name them.
    database.execute(f"UPDATE windows SET {field} = {value} WHERE {where}")
    database.commit()
    database.close()


@pytest.mark.parametrize("shape", ["box", "oriented", "point"])
def test_corrections_in_a_layer_give_what_the_same_ones_in_python_do(shape, cli, tmp_path):
    review = started(tmp_path, shape)
    twin = review.fresh_copy(tmp_path / "twin", seed=0)
    squares.go_through(twin, FIELD.truth, 22)
    layer = review.folder / "to-correct.gpkg"
    assert str(layer) in cli("count", review.folder, "--draw", 22, "--seed", 0).out
    draw_objects(layer, FIELD.truth.as_kind(shape))
    tick(layer)
    assert cli("count", review.folder, "--json").json == twin.estimate()
    for ours, theirs in zip(review.reviewed(), twin.reviewed(), strict=True):
        assert sorted(ours.labels.boxes.tolist()) == sorted(theirs.labels.boxes.tolist())
    labels = pyogrio.read_info(review.folder / "reviewed.gpkg", layer="objects")["features"]
    assert labels == sum(len(window.labels) for window in twin.reviewed())


def test_untouched_objects_come_back_as_they_were_and_more_windows_keep_the_edits(cli, tmp_path):
    review = started(tmp_path)
    (layer,) = review.draw_for_qgis(5)
    tick(layer)
    assert cli("count", review.folder, "--draw", 8, "--json").json["windows"] == 5
    for window in review.reviewed():
        assert window.labels.boxes.tolist() == window.proposals.boxes.tolist()
    cli("count", review.folder, "--draw", 8)
    assert pyogrio.raw.read(layer, layer="windows")[3][0].tolist() == [True] * 5 + [False] * 3
    # What is corrected on the page afterwards is not put back by the unchanged layer.
    emptied = review.submit(review.reviewed()[0], [])
    assert len(emptied.proposals) and not len(Review(review.folder).window(emptied.id).labels)


def test_edits_without_a_tick_are_told_and_a_removed_tick_opens_its_window(cli, tmp_path):
    review = started(tmp_path)
    (layer,) = review.draw_for_qgis(5)
    draw_objects(layer, FIELD.truth)
    assert "1 window with edits but no tick" in cli("count", review.folder).err
    for value, windows in [(1, 5), (0, 0), (1, 5)]:
        tick(layer, value=value)
        assert cli("count", review.folder, "--json").json["windows"] == windows


def test_the_clients_files_stay_up_to_date_and_say_what_was_checked(cli, tmp_path):
    for year in (2021, 2022):
        as_user.geotiff(tmp_path / f"in/{year}.tif", squares.field(96, 9, year).pixels)
    review = Review(tmp_path / "review", tmp_path / "in", model=squares.model(), visits="each")
    cli("count", review.folder, "--format", "html", "--format", "csv")
    while window := review.next("count", "2021"):
        review.submit(window, [])
    assert "exact" in cli("count", review.folder).out
    page = (review.folder / "summary/map.html").read_text()
    assert "2021</button><small>exact" in page and "2022</button><small>not checked" in page
    assert "0 of 4" in page
    assert str(tmp_path) not in (review.folder / "summary/merged.csv").read_text()


def test_leaving_out_a_window_holds_the_sample_up(cli, tmp_path):
    review = started(tmp_path)
    (layer,) = review.draw_for_qgis(25)
    tick(layer, "fid != 3")
    out = cli("count", review.folder).out
    assert "2 of 100 windows" in out and "22 more join the sample" in out and "too few" in out
    tick(layer, "fid = 3", "cant_tell")
    result = cli("count", review.folder, "--json").json
    assert (result["windows"], result["skipped"]) == (25, 1)
    assert (
        f"{result['all']['low']:.0f} to {result['all']['high']:.0f}"
        in cli("count", review.folder).out
    )


def test_a_tick_never_replaces_an_answer_from_the_page(cli, tmp_path):
    review = started(tmp_path)
    (layer,) = review.draw_for_qgis(3)
    first = review.submit(review.next(), [])
    tick(layer)
    done = cli("count", review.folder, "--json")
    assert done.json["windows"] == 3 and f"holds for window {first.id}." in done.err
    _, second, third = review.reviewed()
    review.submit(second, [])
    tick(layer, field="cant_tell")
    assert f"holds for window {first.id}, window {second.id}." in cli("count", review.folder).err
    assert [len(review.window(each.id).labels) for each in (first, second)] == [0, 0]
    assert len(first.proposals) and review.window(third.id).state == "skipped"


def test_another_reviews_layer_is_refused(tmp_path):
    review = started(tmp_path)
    (layer,) = review.fresh_copy(tmp_path / "other").draw_for_qgis(3)
    tick(layer)
    review.next()
    shutil.copy(layer, review.folder)
    with pytest.raises(SpeckDetError, match=r"to-correct\.gpkg holds windows of another review"):
        Review(review.folder)
    assert review.reviewed() == []


def test_windows_out_of_turn_widen_the_interval_like_late_picks(tmp_path):
    review = started(tmp_path)
    twin = review.fresh_copy(tmp_path / "twin", seed=0)
    squares.go_through(twin, FIELD.truth, 20)
    for window in twin.upcoming(19):
        squares.correct(twin, window, FIELD.truth)
    (layer,) = review.draw_for_qgis(40)
    draw_objects(layer, FIELD.truth)
    tick(layer, "fid != 21")
    result = Review(review.folder).estimate()
    assert result["visits"][0]["out_of_turn"] == twin.estimate()["picked"] == 19
    assert result["estimates"] == twin.estimate()["estimates"]


def test_edited_results_do_not_hide_the_totals(cli, tmp_path):
    review = started(tmp_path)
    squares.go_through(review, FIELD.truth, 2)
    table, *_, reviewed = review.write()
    tick(reviewed, field="cant_tell")
    edited = reviewed.read_bytes()
    done = cli("count", review.folder)
    assert "2 of 100 windows" in done.out and "to-correct.gpkg" in done.err
    assert reviewed.read_bytes() == edited
    table.write_text("mine")
    assert "2 of 100 windows" in cli("count", review.folder, status=1).out


def test_an_object_without_a_class_is_named(cli, tmp_path):
    review = started(tmp_path)
    (layer,) = review.draw_for_qgis(3)
    draw_objects(layer, FIELD.truth, [None] * len(FIELD.truth))
    tick(layer)
    message = cli("count", review.folder, status=1).err
    assert "to-correct.gpkg, window" in message and "red, blue" in message


def test_the_clients_files_have_the_estimate_and_the_corrected_objects(cli, tmp_path):
    review = started(tmp_path)
    review.submit(squares.go_through(review, FIELD.truth, 25)[0], [])
    formats = ["--format", "html", "--format", "density", "--format", "gpkg"]
    result = cli("count", review.folder, *formats, "--json").json["all"]
    (row,) = as_user.count_rows(review.folder, "visit")
    cells = [float(row[key]) for key in ("total", "total_low", "total_high")]
    assert cells == [result["total"], result["low"], result["high"]] and row["model"] == "squares"
    summary = review.folder / "summary"
    page = (summary / "map.html").read_text()
    assert f"{result['high']:.0f}" in page and "25 were drawn at random" in page
    change = sum(len(window.labels) - len(window.proposals) for window in review.reviewed())
    objects = pyogrio.read_info(summary / "merged.gpkg")["features"]
    assert change and objects == result["model"] + change and any(summary.glob("density*.tif"))


def test_the_method_says_only_what_was_done(tmp_path):
    def method(review):
        review.write("html")
        return (review.folder / "summary/map.html").read_text()

    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    aoi = as_user.areas(tmp_path / "zones.geojson", a=(0, 0, 400, 470), b=(400, 0, 475, 100))
    review = Review(tmp_path / "review", scene, model=squares.model(), aoi=aoi, seed=0)
    squares.go_through(review, FIELD.truth, 19)
    page = method(review)
    assert "A total without one" in page and "95 times in 100" not in page
    squares.go_through(review, FIELD.truth, 1)
    page = method(review)
    assert "A total without one" not in page and "95 times in 100" in page
    assert "zones need not add up" in page and "A zone without an interval" in page


def test_count_says_when_only_the_skipped_windows_can_narrow_it(cli, tmp_path):
    review = started(tmp_path)
    squares.go_through(review, FIELD.truth, 10)
    for _ in range(15):
        review.skip(review.next())
    out = cli("count", review.folder).out
    assert "answer the windows marked as can't tell" in out and "more would narrow" not in out
