"""The page, in Chromium."""

import errno
import os
import threading
from contextlib import ExitStack

import numpy as np
import pytest

from speckdet import Review, SpeckDetError
from support import as_user, squares
from support.review_page import Tab, serving

FIELD = squares.field()
MARKUP = "<script>alert(1)<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(viewport={"width": 1280, "height": 680})


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def visit(context, servers):
    """Opens a tab on a review. The test fails on any fault that a `Tab` notices."""
    faults = []
    addresses = {}

    def open_tab(review):
        if review not in addresses:
            addresses[review] = servers.enter_context(serving(review)).address
        return Tab(context, addresses[review], faults)

    yield open_tab
    for page in context.pages:
        page.close()
    assert faults == []


@pytest.fixture
def review(tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    return Review(tmp_path / "review", [scene], model=squares.model(), seed=0)


def three_squares(tmp_path, shape):
    """One window, with red squares that are centred at (11, 11), (27, 11) and (11, 27)."""
    pixels = np.full((47, 47, 3), 60, np.uint8)
    for x, y in [(8, 8), (24, 8), (8, 24)]:
        pixels[y : y + 6, x : x + 6] = (255, 230, 55)
    photo = as_user.picture(tmp_path / "photo.png", pixels)
    return Review(tmp_path / "review", [photo], model=squares.model(shape))


def saved(review):
    """The class and the geometry of each object in the last window that is on disk."""
    labels = Review(review.folder).reviewed()[-1].labels
    return sorted(zip(labels.names, labels.geometry.round().astype(int).tolist()))


def test_the_scene_shows_while_detection_runs(visit, tmp_path, monkeypatch):
    may_detect = threading.Event()
    find = squares.SquareFinder.__call__
    monkeypatch.setattr(squares.SquareFinder, "__call__", lambda *a: may_detect.wait() and find(*a))
    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    review = Review(tmp_path / "review", [scene], model=squares.model(), wait=False)
    try:
        tab = visit(review)
        tab.shows("#status", "Detecting")
        tab.page.wait_for_selector("#preview", state="hidden")
        assert tab.page.locator("#preview").evaluate("i => i.decode().then(() => i.naturalWidth)")
        x, y = FIELD.truth.centres[0].astype(int)
        assert abs(tab.colour((x, y)) - FIELD.pixels[y, x]).max() < 25
        tab.click((x, y))
        tab.shows("#toast", "once detection has finished")
        tab.press("c", "Enter")
        tab.shows("#pause", "Detection is still running")
    finally:
        may_detect.set()
    tab.shows("#total", str(round(review.estimate()["all"]["total"])))
    assert not review.frozen


def test_failed_detection_is_told(visit, tmp_path, monkeypatch):
    def fail(*_):
        raise SpeckDetError("scene.tif is cut short.")

    monkeypatch.setattr(squares.SquareFinder, "__call__", fail)
    scene = as_user.geotiff(tmp_path / "scene.tif", FIELD.pixels)
    tab = visit(Review(tmp_path / "review", [scene], model=squares.model(), wait=False))
    tab.shows("#alert", "scene.tif is cut short.")
    tab.press("c")
    tab.shows("#pause", "Nothing to count")


def test_the_slider_sets_the_threshold_until_counting_begins(visit, review):
    tab = visit(review)
    tab.page.get_by_label("Threshold of blue").fill("0.8")
    tab.page.get_by_label("Threshold of blue").blur()
    found = review.candidates(0)
    tab.shows(".count >> nth=1", str(((found.classes == 1) & (found.scores >= 0.8)).sum()))
    tab.shows("#status", "All saved")
    tab.press(",", "c", "Enter", "m")
    tab.shows("#threshold-note", "fixed")
    assert review.thresholds == [0.48, 0.78]
    assert tab.page.get_by_label("Threshold of red").is_disabled()


@pytest.mark.parametrize(
    ("shape", "moved", "added", "drawn"),
    [
        ("box", [8, 24, 20, 36], [35, 21, 41, 27], [28, 34, 40, 44]),
        ("oriented", [13, 31, 13, 6, -37], [38, 24, 6, 6, 0], [34, 39, 16, 6, -40]),
        ("point", [17, 33], [38, 24], [40, 44]),
    ],
)
def test_a_click_removes_or_adds_and_a_drag_adjusts(shape, moved, added, drawn, visit, tmp_path):
    review = three_squares(tmp_path, shape)
    kept = review.window_at(0, 0, 0).proposals
    tab = visit(review)
    tab.click((5, 5))
    tab.click((11, 11))
    tab.click((27, 11), button="right")
    tab.click((38, 24))
    tab.drag((28, 34), (40, 44))
    grip = {"box": (14, 30), "oriented": (14, 27), "point": (11, 27)}[shape]
    tab.drag(grip, np.add(grip, (4, 7.5) if shape == "oriented" else (6, 6)))
    tab.click((50, 20))
    tab.shows("#toast", "centre is in the bright part")
    tab.shows("#tally", "4 objects2 added, 1 removed")
    tab.press("Enter")
    (relabelled,) = kept.geometry[kept.centres[:, 0] == 27].astype(int).tolist()
    expected = sorted([("blue", relabelled), ("red", moved), ("red", added), ("red", drawn)])
    for (name, row), (expected_name, expected_row) in zip(saved(review), expected, strict=True):
        assert name == expected_name and row == pytest.approx(expected_row, abs=1)
    tab.shows(".count >> nth=0", "3")
    tab.shows(".count >> nth=1", "1")
    assert not review.frozen


@pytest.mark.parametrize("shape", ["box", "oriented", "point"])
def test_an_object_on_the_frame_is_not_added_from_both_sides(shape, visit, tmp_path):
    pixels = np.full((47, 96, 3), 60, np.uint8)
    pixels[8:14, 8:14] = (255, 230, 55)
    photo = as_user.picture(tmp_path / "photo.png", pixels)
    review = Review(tmp_path / "review", [photo], model=squares.model(shape))
    frame = review.window_at(0, 0, 0).bounds[2]
    tab = visit(review)
    tab.click((frame - 20, 30))
    tab.click((frame - 0.3, 30))
    tab.shows("#tally", "2 objects")
    tab.press("Enter")
    tab.click((frame + 20, 30))
    tab.click((frame + 2, 31))
    tab.shows("#toast", "counts that one in the next window")
    tab.shows("#tally", "0 objects")
    tab.page.keyboard.down("Shift")
    tab.click((frame + 1, 30))
    tab.shows("#tally", "1 object")


def test_keys_alone_correct_a_window(visit, tmp_path):
    review = three_squares(tmp_path, "box")
    tab = visit(review)
    tab.press("Enter", "x", "z", "j", "Space", "j", "Space", "z", "y", "j", "r")
    tab.press(*["Shift+ArrowRight"] * 5, ".", ".", ".")
    tab.press(*["ArrowDown"] * 7, "Space", "b", "h", "Space")
    tab.shows("#toast", "nothing was changed")
    tab.press("?")
    tab.shows("#help", "Click at the cursor")
    tab.press("Escape", "Enter")
    assert saved(review) == [("blue", [8, 23, 16, 31]), ("red", [11, 32, 13, 34])]


def test_counting_from_the_first_window_to_the_deliverables(visit, review):
    tab = visit(review)
    tab.press("c")
    assert not review.frozen
    tab.page.get_by_role("button", name="Start counting").click()
    assert tab.window == review.next().id
    proposals = review.next().proposals
    tab.press("Enter", "s")
    assert saved_states(review) == ["done", "skipped"]
    assert np.array_equal(review.reviewed()[0].labels.boxes, proposals.boxes)
    tab.shows("#needed", "18 more windows until the first interval")
    squares.go_through(review, FIELD.truth, 28)
    tab.press("m", "c", "p", "p")
    total = review.estimate()["all"]
    tab.shows("#interval", f"{total['low']:.0f} to {total['high']:.0f}")
    tab.shows("#needed", f"About {review.windows_needed(0.02)} more windows for ±2 %")
    assert len(tab.page.get_attribute("#chart .band", "points").split()) == 2 * 11
    squares.go_through(review, FIELD.truth)
    tab.press("m", "c")
    tab.shows("#pause", "You have seen every window")
    tab.press("e")
    tab.page.get_by_label("The objects as a table").check()
    tab.page.get_by_label("A density map").check()
    tab.press("Enter")
    tab.shows("#written", "density")
    names = tab.page.locator("#written li").all_inner_texts()
    assert {f"summary/{name}" for name in ["counts.csv", "map.html", "merged.csv"]} <= set(names)
    assert all((review.folder / name).is_file() for name in names)


def saved_states(review):
    return [window.state for window in Review(review.folder).reviewed()]


def test_undo_takes_back_enter_and_a_reload_keeps_the_window_on_screen(visit, review):
    tab = visit(review)
    tab.press("c", "Enter")
    first = tab.window
    tab.press("x", "Space", "Enter")
    objects = saved(review)
    assert tab.window != first and len(objects) == 1
    tab.page.get_by_role("button", name="Undo").click()
    tab.shows("#toast", "taken back")
    assert tab.window == first and saved_states(review) == []
    tab.page.reload()
    assert tab.window == first
    tab.shows("#status", "Enter saves this window")
    tab.press("Enter")
    assert saved(review) == objects


def test_undoing_and_skipping_lose_no_correction(visit, review):
    tab = visit(review)
    tab.press("c", "Enter", "Enter", "x", "Space", "Enter")
    corrected = saved(review)
    tab.press("z", "z", "Enter", "Enter")
    assert saved(review) == corrected and saved_states(review) == ["done", "done"]
    tab.press("x", "Space", "s", "z")
    tab.shows("#tally", "1 added")
    halves = "import('./dom.js').then(({ whole }) => [160.5, 161.5].map(whole))"
    assert tab.page.evaluate(halves) == [f"{160.5:.0f}", f"{161.5:.0f}"]


def test_a_double_click_adds_one_object_and_escape_keeps_it(visit, tmp_path):
    tab = visit(three_squares(tmp_path, "box"))
    tab.press("Enter")
    tab.click((38, 38), click_count=2)
    tab.press("Escape", "Enter")
    tab.shows("#tally", "4 objects1 added")


def test_a_double_click_saves_no_window_unseen(visit, review):
    tab = visit(review)
    tab.press("c", "Enter")
    for command in ("take", "skip"):
        shown = tab.window
        tab.page.hover(f"[data-command={command}]")
        for click_count in (1, 2):
            tab.page.mouse.down(click_count=click_count)
            tab.page.mouse.up(click_count=click_count)
            tab.press("0")
        assert review.reviewed()[-1].id == shown != tab.window
    assert saved_states(review) == ["done", "skipped"]


def test_a_goal_is_not_called_reached_because_no_window_is_left(visit, tmp_path):
    tab = visit(three_squares(tmp_path, "box"))
    tab.press("c")
    tab.shows("#needed", "1 more window until")
    tab.press("Enter", "s")
    tab.shows("#needed", "where you could not tell")
    tab.press("z")
    tab.shows("#advice", "Window 1")
    tab.press("Enter")
    tab.shows("#needed", "is reached")


def test_a_visit_outside_the_zones_stops_neither_counting_nor_the_export(visit, tmp_path):
    for name, x in [("a", 500), ("b", 0)]:
        as_user.geotiff(tmp_path / f"scenes/{name}.tif", FIELD.pixels[:96, :96], at=(x, 0))
    zones = as_user.areas(tmp_path / "zones.geojson", field=(0, 0, 96, 96))
    options = {"model": squares.model(), "aoi": zones, "visits": "each"}
    tab = visit(Review(tmp_path / "review", tmp_path / "scenes", **options))
    tab.press("c")
    tab.shows("#pause", "This visit has no imagery")
    tab.press("v")
    tab.shows("#needed", "until the first interval")
    tab.press("e")
    tab.shows("#export-note", "1 visit will have no interval")
    tab.press("Enter")
    tab.shows("#written", "map.html")


def test_a_stale_tab_overwrites_nothing(visit, review):
    one, other = visit(review), visit(review)
    one.press("c", "Enter")
    other.press("c")
    assert one.window == other.window
    one.press("x", "Space", "Enter")
    other.press("x", "Enter")
    other.shows("#toast", "changed in another tab")
    assert len(saved(review)) == 1 and one.window == other.window
    other.press("s")
    one.press("z")
    one.shows("#toast", "Another tab")
    assert saved_states(review) == ["done", "skipped"]


def test_a_full_disk_and_a_stopped_server_are_told(visit, servers, review, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    tab = visit(review)
    tab.press("c", "Enter", "x", "Space")
    first = tab.window
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        tab.press("Enter")
    tab.shows("#alert", "No space left")
    tab.shows("#status", "Not saved")
    assert tab.window == first and saved_states(review) == []
    tab.press("Enter")
    tab.shows("#status", "All saved")
    assert len(saved(review)) == 1
    servers.close()
    tab.press("Enter")
    tab.shows("#alert", "SpeckDet has stopped")
    assert saved_states(review) == ["done"]


def test_visits_and_zones_are_found_and_their_names_stay_text(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(squares, "CLASSES", [MARKUP, "__proto__"])
    for year in (2021, 2022):
        pixels = squares.field(144, 30, seed=year).pixels
        as_user.geotiff(tmp_path / f"scenes/{year}/{MARKUP}.tif", pixels)
    zones = as_user.areas(tmp_path / "zones.geojson", **{MARKUP: (0, 0, 100, 144)})
    review = Review(tmp_path / MARKUP, tmp_path / "scenes", model=squares.model(), aoi=zones)
    tab = visit(review)
    tab.shows("#thresholds", MARKUP)
    assert tab.colour((100, 40)).min() > 150 > 40 > tab.colour((142.5, 0.5)).max()
    tab.press("n")
    tab.shows("#subject", f"2022/{MARKUP}.tif")
    tab.press("/", *"2021", "Enter")
    tab.shows("#subject", f"2021/{MARKUP}.tif")
    tab.shows("#image-list .figure", str(review.estimate()["visits"][0]["all"]["model"]))
    tab.press("c", "Enter", "v", "Enter")
    assert [window.visit for window in review.reviewed()] == [1]
    tab.shows("#classes", MARKUP)
    tab.shows("#breakdown table >> nth=0", "__proto__")
    tab.shows("#breakdown table >> nth=1", MARKUP)
    tab.shows("#breakdown table >> nth=1", "too few windows")
    tab.press("e")
    tab.shows("#export-note", "2 visits will have no interval")
    tab.press("Enter")
    tab.shows("#written code", MARKUP)
    assert tab.page.locator("script, img").count() == 3  # Its own script, logo and preview.
