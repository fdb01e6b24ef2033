"""Tiles of one mosaic give one count, and repeat visits a count each, whatever their names."""

import json

import numpy as np
import pytest

import speckdet
from support import as_user
from support.models import spot_detector, spots

GRID = [(x, y, x + 8, y + 6) for y in range(12, 200, 25) for x in range(12, 200, 25)]
#: One site at three moments. Each has objects that the others lack, all over it.
MOMENTS = [GRID[::3], GRID[1::2], [box for number, box in enumerate(GRID) if number % 5]]
COUNTS = [len(boxes) for boxes in MOMENTS]
QUARTERS = [(0, 0, 120, 120), (80, 0, 200, 120), (0, 80, 120, 200), (80, 80, 200, 200)]


def shown(path, moment, bounds=(0, 0, 200, 200), **options):
    x0, y0, x1, y1 = bounds
    pixels = spots(MOMENTS[moment], 200, 200)
    pixels += np.random.default_rng(moment).integers(0, 5, pixels.shape, np.uint8)
    return as_user.geotiff(path.with_suffix(".tif"), pixels[y0:y1, x0:x1], (x0, y0), **options)


def run(folder, inputs=None, **options):
    inputs = inputs or folder / "in"
    return speckdet.predict(spot_detector(), inputs, folder / "out", preview=False, **options)


def totals(result):
    return {visit["name"]: visit["counts"]["spot"] for visit in result.visits}


@pytest.mark.parametrize(
    ("names", "visits"),
    [
        (["before", "after"], None),
        (["site_20230610T0900", "site_20230610T1500"], None),
        (["site_10-06-23", "site_08-09-23"], None),
        (["site_10062023", "site_08092023"], None),
        (["site_2023-6-1", "site_2023-9-8"], ["2023-06-01", "2023-09-08"]),
        (["site_2023-06-10", "site_2024-06-10"], ["2023-06-10", "2024-06-10"]),
        (["spring/ortho", "autumn/ortho"], ["spring", "autumn"]),
    ],
)
def test_repeat_visits_have_a_total_each(names, visits, tmp_path):
    shown(tmp_path / "in" / names[0], 0)
    shown(tmp_path / "in" / names[1], 1, (5, 5, 200, 200))
    result = run(tmp_path)
    assert result.counts is None and totals(result) == dict(zip(visits or names, COUNTS))
    merged = json.loads((tmp_path / "out/summary/merged.geojson").read_text())
    assert merged["counts"] is None
    assert {feature["properties"]["visit"] for feature in merged["features"]} == {*totals(result)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "visits"),
    [
        ("{visit}/{tile}", ["old", "new"]),
        ("town_{year}_{tile}7", ["2018", "2020"]),
        ("{visit}_{tile}", ["old", "new"]),
        ("{visit}_202{tile}", ["old", "new"]),
        ("{tile}/{visit}", ["old", "new"]),
    ],
)
def test_each_visit_may_be_a_mosaic(pattern, visits, tmp_path):
    for moment, (visit, year) in enumerate([("old", 2018), ("new", 2020)]):
        for tile, bounds in enumerate(QUARTERS):
            name = pattern.format(visit=visit, year=year, tile=tile)
            shown(tmp_path / "in" / name, moment, bounds)
    assert totals(run(tmp_path)) == dict(zip(visits, COUNTS))


def test_a_visit_may_take_two_days(tmp_path):
    for year, moment in ((2023, 0), (2024, 1)):
        shown(tmp_path / f"in/{year}-06-10", moment, (0, 0, 130, 200))
        shown(tmp_path / f"in/{year}-06-11", 2, (80, 0, 200, 200))
    assert list(totals(run(tmp_path))) == ["2023-06", "2024-06"]


@pytest.mark.parametrize(
    "names",
    [
        ["sheet_2021", "sheet_2022", "sheet_2023", "sheet_2024"],
        ["a_2023-06-10", "a_2023-06-11", "a_2024-01-05", "b"],
        ["19/154370/197104", "19/154371/197104", "19/154370/197105", "19/154371/197105"],
    ],
)
def test_a_name_never_makes_equal_pixels_differ(names, tmp_path):
    for name, (x, y) in zip(names, [(0, 0), (40, 0), (0, 40), (40, 40)]):
        shown(tmp_path / "in" / name, 2, (x, y, x + 160, y + 160))
    assert run(tmp_path).counts == {"spot": COUNTS[2]}
    shown(tmp_path / "in/later", 0)
    assert sorted(totals(run(tmp_path)).values()) == [COUNTS[0], COUNTS[2]]


def test_tiles_a_day_apart_and_a_chip_are_one_mosaic_and_are_not_pooled(tmp_path):
    shown(tmp_path / "in/2023-06-10", 0, (0, 0, 130, 200))
    shown(tmp_path / "in/2023-06-11", 2, (70, 0, 200, 200))
    shown(tmp_path / "in/2023-06-12", 1, (5, 5, 55, 30))
    west = [box for box in MOMENTS[0] if box[0] < 100]
    east = [box for box in MOMENTS[2] if box[0] > 100]
    assert run(tmp_path).counts == {"spot": len(west) + len(east)}


@pytest.mark.parametrize(("time", "visits"), [("10:03", 1), ("15:00", 2), ("10:00", 2)])
def test_frames_stated_minutes_apart_are_one_survey(time, visits, tmp_path):
    items = []
    for moment, stated in enumerate(["10:00", time]):
        assets = {"image": {"href": shown(tmp_path / f"{moment}", moment).name}}
        properties = {"datetime": f"2023-06-10T{stated}:00Z"}
        items.append(as_user.stac_item(tmp_path / f"{moment}.json", assets, properties))
    assert list(totals(run(tmp_path, items)).values()) == COUNTS[:visits]


@pytest.mark.parametrize("fields", [{"bands": as_user.stac_bands("red green blue")}, {}])
def test_a_stac_item_keeps_its_date_also_if_nothing_moved(fields, tmp_path):
    dates = ["2023-06-10", "2024-06-10"]
    items = []
    for number, date in enumerate(dates):
        as_user.geotiff(tmp_path / f"{number}.tif", spots(GRID, 200, 200, dark=20 + number))
        assets = {"image": {"href": f"{number}.tif", "type": "image/tiff", **fields}}
        properties = {"datetime": f"{date}T10:00:00Z"}
        items.append(as_user.stac_item(tmp_path / f"{number}.json", assets, properties))
    assert totals(run(tmp_path, items)) == dict.fromkeys(dates, len(GRID))
    assert [row["date"] for row in as_user.count_rows(tmp_path / "out", "input")] == dates


def test_what_nothing_settles_is_asked(tmp_path):
    for name, moment, left in [("a", 0, 0), ("b", 0, 100), ("c", 1, 0), ("d", 1, 100)]:
        shown(tmp_path / "in" / name, moment, (left, 0, left + 100, 200))
    assert run(tmp_path, visits="one").counts == {"spot": COUNTS[0]}
    with pytest.raises(speckdet.SpeckDetError, match=r"a.tif and .*c.tif.*--visits one.*each"):
        run(tmp_path)
    assert not (tmp_path / "out/summary/counts.csv").exists()
    each = run(tmp_path, visits="each", skip_existing=True)
    assert list(totals(each)) == list("abcd") and all(image["skipped"] for image in each.images)


def test_an_area_is_counted_for_each_visit(tmp_path):
    shown(tmp_path / "in/after", 1, (0, 0, 150, 200))
    shown(tmp_path / "in/before", 0)
    aoi = as_user.areas(tmp_path / "aoi.geojson", west=(0, 0, 100, 200), east=(155, 0, 200, 200))
    run(tmp_path, aoi=aoi)
    rows = as_user.count_rows(tmp_path / "out", "area")
    assert [(row["name"], row["visit"], row["total"]) for row in rows] == [
        ("west", "after", str(sum(box[0] < 100 for box in MOMENTS[1]))),
        ("west", "before", str(sum(box[0] < 100 for box in MOMENTS[0]))),
        ("east", "after", ""),
        ("east", "before", str(sum(box[0] > 155 for box in MOMENTS[0]))),
    ]


def test_the_command_prints_no_total_over_visits(cli, airplanes, tmp_path):
    places = as_user.grid(240)
    paths = [
        as_user.geotiff(tmp_path / "before.tif", as_user.apron(places[:4], 240, seed=1)),
        as_user.geotiff(tmp_path / "after.tif", as_user.apron(places[2:], 240, seed=2)),
    ]
    expected = [{"name": path.stem, "counts": airplanes(path).counts} for path in paths]
    arguments = ["predict", "airplanes", *paths, "--output", tmp_path / "out", "--skip-existing"]
    result = cli(*arguments, "--json").json
    assert result["counts"] is None and result["visits"] == expected
    assert cli(*arguments).out.split()[:3] == ["visit", "airplane", "before"]
    assert cli(*arguments, "--json", "--visits=one").json["counts"] in [
        visit["counts"] for visit in expected
    ]


def test_the_comparisons_of_a_time_series_grow_with_its_length(tmp_path, monkeypatch):
    compared = []
    monkeypatch.setattr(
        "speckdet.prediction.visits.difference", lambda *pair: compared.append(pair) or np.inf
    )
    for number in range(30):
        as_user.geotiff(tmp_path / f"in/{number}.tif", spots([], 16, 16))
    assert len(run(tmp_path).visits) == 30 and len(compared) <= 12 * 30 < 30 * 29 / 2


@pytest.mark.slow
def test_many_visits_are_not_joined_by_the_empty_rims_of_their_tiles(tmp_path):
    years = range(2010, 2019)
    corner = [(x, y, x + 5, y + 5) for x in (5, 16, 27) for y in (5, 16, 27)]
    for number, year in enumerate(years):
        pixels = spots(corner[: number + 1], 80, 80, dark=20 + number)
        for x, y in [(0, 0), (36, 0), (0, 36), (36, 36)]:
            tile = pixels[y : y + 44, x : x + 44]
            as_user.geotiff(tmp_path / f"in/{year}/{x}_{y}.tif", tile, (x, y))
    assert totals(run(tmp_path)) == {str(year): year - 2009 for year in years}


def test_a_serial_number_makes_no_survey(tmp_path):
    for moment in range(2):
        shown(tmp_path / f"in/ortho_20240601_000{moment + 1}", moment)
    assert list(totals(run(tmp_path)).values()) == COUNTS[:2]


def test_frames_that_move_on_are_a_survey_by_their_names(tmp_path):
    for moment, left in enumerate([0, 30, 60]):
        shown(tmp_path / f"in/20240601T10{15 * moment:02}", moment, (left, 0, left + 140, 200))
    assert list(totals(run(tmp_path))) == ["all"]


def test_a_fixed_camera_is_no_survey(tmp_path):
    items = []
    for moment in range(3):
        assets = {"image": {"href": shown(tmp_path / f"{moment}", moment).name}}
        properties = {"datetime": f"2023-06-10T10:{15 * moment:02}:00Z"}
        items.append(as_user.stac_item(tmp_path / f"{moment}.json", assets, properties))
    assert list(totals(run(tmp_path, items)).values()) == COUNTS


def test_other_sites_hide_no_repeat_visit(tmp_path):
    shown(tmp_path / "in/lax_2023", 0)
    shown(tmp_path / "in/lax_2024", 1)
    shown(tmp_path / "in/chip", 0, (0, 0, 80, 80))
    for left in (1000, 2000):
        as_user.geotiff(
            tmp_path / f"in/far{left // 1000}_2024.tif", spots(GRID, 200, 200), (left, 0)
        )
    assert totals(run(tmp_path)) == {"2023": COUNTS[0], "2024": COUNTS[1] + 2 * len(GRID)}
