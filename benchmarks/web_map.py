"""The size of `--format html`, the time to write it, and its frames while the map is dragged.

The scene is the mosaic of `airport-tiny`, or ten copies of it. Its labels stand in for detections.
"""

import argparse
import shutil
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from measure import process_megabytes
from mosaic import write_mosaic
from playwright.sync_api import sync_playwright

from speckdet import Detections
from speckdet.imagery.geo.footprints import outline
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.view import InputSpec, view_of
from speckdet.prediction.formats import html
from speckdet.prediction.provenance import Provenance
from speckdet.prediction.survey import CountedInput, Survey, tally

SIDE = 10_000
FRAMES = 20


def repeated(mosaic: Path, corners: list[tuple[int, int]]) -> Path:
    width, height = np.max(corners, axis=0) + SIDE
    size = f'xSize="{SIDE}" ySize="{SIDE}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}">'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{mosaic.name}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>'
            for x, y in corners
        )
        + "</VRTRasterBand>"
        for band in (1, 2, 3)
    )
    path = mosaic.with_suffix(".vrt")
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}"><SRS>EPSG:32633</SRS>'
        f"<GeoTransform>400000, 1, 0, 5000000, 0, -1</GeoTransform>{bands}</VRTDataset>"
    )
    return path


def write_page(path: Path, folder: Path, large: bool) -> None:
    scene_path = folder / "mosaic.tif"
    truth = write_mosaic(scene_path, SIDE)
    corners = list(product(range(0, 5 * SIDE, SIDE), (0, SIDE))) if large else [(0, 0)]
    boxes = np.vstack([truth.shift(x, y).boxes for x, y in corners])
    found = Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes)))
    scene = open_scene(repeated(scene_path, corners) if large else scene_path)
    view = view_of(scene, InputSpec(Scaling()), ReadOptions())
    inputs = [CountedInput(scene.name, view, outline(scene), found, "all")]
    totals = tally(inputs, ["airplane"], [])
    survey = Survey(inputs, ["airplane"], [], totals, Provenance("labels", "", {"airplane": 0}), [])
    started = time.process_time()
    html.writers(survey)[html.FILE](path)
    print(
        f"{scene.width * scene.height / 1e6:,.0f} megapixels, {len(found):,} objects: "
        f"{path.stat().st_size / 1e6:.1f} MB in {time.process_time() - started:.0f} s, "
        f"with {process_megabytes():,.0f} MB of memory"
    )


def drag(path: Path) -> None:
    """The processor time of the page's thread for each frame, from far out to close in."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        page.goto(path.absolute().as_uri())
        for zoom in (1, 4, 16, 64):
            page.wait_for_selector("canvas[aria-busy=false]", timeout=120_000)
            page.screenshot(path=path.with_name(f"{path.stem}-{zoom}.png"))
            page.mouse.move(800, 400)
            page.mouse.down()
            started = busy()
            for step in range(FRAMES):
                page.mouse.move(801 + step, 400)
                page.evaluate("new Promise(requestAnimationFrame)")
            milliseconds = 1000 * (busy() - started) / FRAMES
            page.mouse.up()
            objects = int(page.get_attribute("canvas", "data-objects") or 0)
            print(f"zoom {zoom}: {objects:,} objects in sight, {milliseconds:.1f} ms a frame")
            page.keyboard.type("++")
            page.evaluate("new Promise(requestAnimationFrame)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the page; its screenshots go beside it")
    parser.add_argument("--large", action="store_true", help="1,000 megapixels, not 100")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_page(arguments.output, Path(scratch), arguments.large)
    drag(arguments.output)
