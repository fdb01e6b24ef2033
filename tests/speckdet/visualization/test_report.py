from dataclasses import replace

import numpy as np
import pytest

from speckdet.data.opening import open_dataset
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.visualization.charts import line_chart
from speckdet.visualization.report import MAX_CLASSES_SHOWN, write_report
from support import datasets as sets
from support.models import views

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>' + "long" * 30]


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails on any console message, error, dialog or request."""
    events = []

    def open_page(path, width=1280):
        page = browser.new_page(viewport={"width": width, "height": 800})
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on(
            "request", lambda r: r.url.startswith((path.as_uri(), "data:")) or events.append(r.url)
        )
        page.goto(path.as_uri())
        page.wait_for_selector(".card")
        return page

    yield open_page
    assert events == []


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    boxes = [(4, 6, 12, 14), (30, 20, 50, 30)]
    scenes = {"val": {"good": [(0, *boxes[0])], "<script>": [(0, *boxes[0]), (1, *boxes[1])]}}
    samples = open_dataset(sets.write_coco(root, scenes)).split("val")
    found = [
        Detections(np.array(boxes[:1], float), np.array([0.7]), np.array([0])),
        Detections(
            np.array([boxes[0], (50, 2, 58, 9)], float), np.array([0.4, 0.9]), np.array([0, 0])
        ),
    ]
    evaluation = score([sample.truth for sample in samples], found, HOSTILE)
    history = [{"iteration": step, "total_loss": 1 / (step + 1), "lr": 0.01} for step in range(500)]
    write_report(root / "report.html", HOSTILE[0], evaluation, views(samples), history, [0.3, 0.5])
    return root / "report.html"


def tallies(page):
    return page.locator(".card small").all_inner_texts()


def first_lines(cells):
    return [cell.partition("\n")[0] for cell in cells]


def test_names_stay_text(visit, report):
    page = visit(report)
    assert page.inner_text("h1") == HOSTILE[0]
    assert page.locator("#ap tr th:first-child").all_text_contents()[1:3] == HOSTILE
    assert page.locator(".card b").all_inner_texts() == ["<script>.png", "good.png"]
    assert page.locator("img").count() == 0


def test_the_figures(visit, report):
    page = visit(report)
    figures = page.locator("#counts tr").nth(1).locator("td").all_inner_texts()
    assert first_lines(figures) == ["0.300", "66.7", "100.0", "80.0", "50.0", "2", "1", "0"]
    for cell in figures[1:5]:
        value, low, _, high = cell.split()
        assert float(low) <= float(value) <= float(high) and float(high) - float(low) > 50
    assert "means little" in page.locator("h1 + p").inner_text()
    kinds = [row.split()[:3] for row in page.locator("#kinds tr").all_inner_texts()]
    assert kinds[4:] == [["Background", "1", "16.7"], ["Miss", "1", "50.0"]]
    assert page.locator("#confusion td").all_inner_texts() == [
        "2",
        "0",
        "0",
        "0",
        "0",
        "1",
        "1",
        "0",
        "",
    ]


def test_the_slider_and_the_filter(visit, report):
    page = visit(report)
    assert tallies(page) == [
        "hits 1 · false alarms 1 · misses 1",
        "hits 1 · false alarms 0 · misses 0",
    ]
    page.fill("#score", "0.6")
    assert tallies(page)[0] == "hits 0 · false alarms 1 · misses 2"
    assert page.locator(".crops canvas").count() == 3
    page.select_option("#class", "1")
    assert tallies(page) == ["hits 0 · false alarms 0 · misses 1"]


def test_hits_are_green_false_alarms_blue_and_misses_red(visit, report):
    read = """([x, y]) => {
        const canvas = document.querySelector(".card canvas"), zoom = canvas.width / 64;
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, 1 - x * zoom, -y * zoom);
        return [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)];
    }"""
    page = visit(report)
    colours = [page.evaluate(read, edge) for edge in ([4, 10], [50, 5], [30, 25])]
    assert colours == [[40, 230, 60], [40, 140, 255], [255, 45, 45]]


@pytest.mark.parametrize("width", [360, 1280])
def test_a_runs_report_fits_the_screen(visit, report, runs, width):
    for path in (report, runs("dcedet/lite") / "report.html"):
        page = visit(path, width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".chart").count() == 6


@pytest.mark.slow
def test_the_size_is_bounded_for_14000_images(tmp_path):
    sets.write_image(tmp_path / "a.png", sets.noise(0, 800, 800))
    sets.write(tmp_path / "a.txt", "0 0.5 0.5 0.01 0.01")
    (sample,) = open_dataset(tmp_path).split("train")
    samples = [replace(sample, image_id=number) for number in range(14_000)]
    write_report(
        tmp_path / "report.html",
        "",
        score([sample.truth] * 14_000, [Detections()] * 14_000, ["a"]),
        views(samples),
    )
    assert 5e6 < (tmp_path / "report.html").stat().st_size < 15e6


def test_a_crowded_scenes_found_objects_are_no_misses(visit, tmp_path):
    rows = [(0, x, y, x + 4, y + 4) for x in range(0, 400, 8) for y in range(0, 320, 8)]
    sets.write_image(tmp_path / "a.png", sets.noise(0, 400, 320))
    lines = [f"0 {(x + 2) / 400} {(y + 2) / 320} 0.01 0.0125" for _, x, y, _, _ in rows]
    sets.write(tmp_path / "a.txt", "\n".join(lines))
    (sample,) = open_dataset(tmp_path).split("train")
    found = Detections(sample.truth.boxes, np.linspace(0.9, 0.5, 2000), sample.truth.classes)
    write_report(
        tmp_path / "report.html", "", score([sample.truth], [found], ["a"]), views([sample])
    )
    page = visit(tmp_path / "report.html")
    assert tallies(page) == ["hits 2000 · false alarms 0 · misses 0"]
    assert first_lines(page.locator("#counts td").all_inner_texts()[:3]) == [
        "0.250",
        "100.0",
        "100.0",
    ]
    assert page.locator("#dense").is_visible()


def test_a_full_gallery_has_room_for_a_rare_class(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("speckdet.visualization.gallery.MAX_CARDS", 2)
    cars = [(0, x, 4, x + 6, 10) for x in (2, 12, 22)]
    scenes = {"val": {"ship": [(1, 4, 6, 12, 14)], "two": cars[:2], "three": cars}}
    samples = open_dataset(sets.write_coco(tmp_path, scenes)).split("val")
    evaluation = score([sample.truth for sample in samples], [Detections()] * 3, sets.CLASSES)
    write_report(tmp_path / "report.html", "", evaluation, views(samples))
    names = visit(tmp_path / "report.html").locator(".card b").all_inner_texts()
    assert names == ["three.png", "ship.png"]


def test_no_two_curves_look_alike():
    lines = {str(number): np.ones((2, 2)) for number in range(MAX_CLASSES_SHOWN)}
    drawn = line_chart("", "", lines)["lines"]
    assert len({(line["colour"], line["dashes"]) for line in drawn}) == MAX_CLASSES_SHOWN
