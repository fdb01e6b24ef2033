"""`--format html`, in a real browser."""

import io

import numpy as np
import pytest
from PIL import Image
from rasterio import Affine

import speckdet
from speckdet import Detections
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.io.arrays import ArrayScene
from speckdet.imagery.view import view_of
from speckdet.inference.options import Options
from speckdet.prediction.formats import html
from speckdet.prediction.provenance import Provenance
from speckdet.prediction.summary import Summary
from speckdet.prediction.survey import CountedInput, Figure, Survey, Total, tally
from speckdet.prediction.web_map import pyramid
from support import as_user
from support.datasets import write_raster
from support.models import spot_detector, spots

HOSTILE = "</script><script>alert(1)</script>\"'><img src=x onerror=alert(1)>"
BOXES = [(20, 30, 36, 38), (150, 40, 160, 56), (90, 150, 104, 164)]
YELLOW = (255, 232, 25)


@pytest.fixture
def visit(browser):
    """Opens an output's page. The test fails on any console message, error, dialog or request."""
    events = []

    def open_page(output):
        address = (output / "summary/map.html").as_uri()
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.goto(address)
        return page

    yield open_page
    assert events == []


def drawn(page):
    """How many objects are in sight, and the canvas, once it is whole."""
    page.evaluate("new Promise(requestAnimationFrame)")
    canvas = page.wait_for_selector("canvas[aria-busy=false]")
    picture = np.asarray(Image.open(io.BytesIO(canvas.screenshot())).convert("RGB")).astype(int)
    return int(canvas.get_attribute("data-objects")), picture


def counted(pixels, found):
    scene = ArrayScene(pixels)
    view = view_of(scene, spot_detector().info.input_spec, Options())
    return CountedInput("array", view, outline(scene), found, "all")


def test_objects_are_drawn_around_their_pixels_on_a_turned_map(visit, tmp_path):
    turned = Affine(1e-5, 0, 10, 0, -5e-6, 60) @ Affine.rotation(30)
    scene = write_raster(tmp_path / "a.tif", spots(BOXES, 200, 200), "EPSG:4326", turned)
    speckdet.predict(spot_detector(), scene, tmp_path, formats=["html"], preview=False)
    page = visit(tmp_path)
    count, picture = drawn(page)
    picture = picture[60:-60, :-60]
    bright = np.argwhere((picture > 220).all(axis=2))
    outlines = np.argwhere((abs(picture - YELLOW) < 40).all(axis=2))
    gaps = np.linalg.norm(outlines[:, None] - bright, axis=2).min(axis=1)
    assert count == 3 and len(outlines) > 100 and gaps.max() < 6
    y, x = bright[len(bright) // 2] + [60, 0]
    page.mouse.move(400 + int(x), int(y))
    assert page.inner_text("#tip").startswith("spot\nscore 0.90\n")
    page.mouse.wheel(0, -300)
    page.keyboard.press("+")
    assert drawn(page)[0] < 3
    page.click("#fit")
    assert drawn(page)[0] == 3
    page.uncheck("[data-class='0']")
    assert drawn(page)[0] == 0


def test_visits_and_zones_have_their_figures_and_names_stay_text(visit, tmp_path):
    as_user.geotiff(tmp_path / "in/<script>.tif", spots(BOXES, 200, 200))
    as_user.geotiff(tmp_path / "in/later.tif", spots(BOXES[:1], 200, 200))
    zones = {HOSTILE: (0, 0, 60, 60), "east": (60, 0, 340, 200)}
    aoi = as_user.areas(tmp_path / "aoi.geojson", **zones)
    detector = spot_detector(classes=[HOSTILE])
    speckdet.predict(detector, tmp_path / "in", tmp_path, formats=["html"], aoi=aoi)
    page = visit(tmp_path)
    assert drawn(page)[0] == 3 and page.inner_text(".classes:visible th") == HOSTILE
    assert page.locator("#visits tbody tr").all_inner_texts() == ["<script>\t3", "later\t1"]
    assert page.locator(".zones:visible td").all_inner_texts() == [
        *["1", "1.93", "100 %"],
        *["2", "0.496", "50 %"],
    ]
    page.click("[data-zone='0']:visible")
    assert drawn(page)[0] == 1
    page.click("#fit")
    page.click("[data-choose=later]")
    assert drawn(page)[0] == 1 and page.inner_text(".total:visible") == "1 object"
    assert str(tmp_path) not in page.content() and speckdet.__version__ in page.inner_text(
        "#method"
    )


def test_plain_photos_lie_side_by_side(visit, tmp_path):
    for number, width in enumerate([200, 170, 260], start=1):
        as_user.picture(tmp_path / f"in/{number}.png", spots(BOXES[:number], width, 180))
    for skip in (False, True):
        arguments = spot_detector(), tmp_path / "in", tmp_path / "out"
        speckdet.predict(*arguments, formats=["html"] if skip else [], skip_existing=skip)
    page = visit(tmp_path / "out")
    assert drawn(page)[0] == 6 and not page.is_visible("#scale")
    page.click("text=2.png")
    assert drawn(page)[0] == 2


def test_an_estimate_and_a_crowd_of_points(visit, tmp_path):
    points = np.random.default_rng(0).uniform(0, 600, (100_000, 2))
    found = Detections(points, np.ones(len(points)), np.zeros(len(points)))
    figure = Figure(104_321.4, 99_000, 110_000)
    totals = [Total("all", None, {"tree": figure}, figure)]
    provenance = Provenance("trees", "", {"tree": 0.4})
    inputs = [counted(spots([], 600, 600), found)]
    survey = Survey(inputs, ["tree"], [], totals, provenance, ["Sixty windows were checked."])
    Summary(tmp_path, ["html"], has_zones=False).write(survey)
    page = visit(tmp_path)
    assert drawn(page)[0] == 100_000
    for text in ("104,321 objects", "95 % interval: 99,000 to 110,000", "Sixty windows"):
        assert text in page.inner_text("aside")
    (row,) = as_user.count_rows(tmp_path, "visit")
    assert (row["tree_low"], row["total_high"]) == ("99000", "110000")


def test_a_page_keeps_to_its_size_with_detail_where_the_objects_are(tmp_path, monkeypatch):
    monkeypatch.setattr(pyramid, "TILE", 64)
    monkeypatch.setattr(pyramid, "_BASE_PIXELS", 10_000)
    monkeypatch.setattr(html, "MOST_BYTES", 80_000)
    pixels = as_user.noise(width=401, height=333) // 2
    pixels[300:, 390:] = 255
    inputs = [counted(pixels, Detections([[392, 310, 398, 316]], [1], [0]))]
    tiles = pyramid.image_tiles(inputs, 20_000)
    assert sum(len(tile.webp) for tile in tiles) < 20_000
    assert sum(np.prod(tile.window[2:]) for tile in tiles if tile.key.level == 2) >= 401 * 333
    (finest,) = (tile for tile in tiles if tile.key.level == 0)
    picture = np.asarray(Image.open(io.BytesIO(finest.webp)).convert("L"))
    assert finest.window == (384, 256, 17, 64) and picture[50:, 9:].min() > 220 > picture[0, 0]
    totals = tally(inputs, ["spot"], [])
    survey = Survey(inputs, ["spot"], [], totals, Provenance("m", "", {"spot": 0.5}), [])
    Summary(tmp_path, ["html"], has_zones=False).write(survey)
    assert 70_000 < (tmp_path / "summary/map.html").stat().st_size <= 80_000
