"""`speckdet review` on the mosaic of `airport-tiny`, as a person in Chromium meets it.

The browser is open before the command starts. It draws without a GPU, on the server's cores.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import process_megabytes, tiny_boxes
from mosaic import write_mosaic
from playwright.sync_api import Browser, Page, sync_playwright

WINDOWS = 30
#: A very quick person's time for a window.
PAUSE_MILLISECONDS = 400
DETECTIONS = 100_000
FRAMES = 40
_QUIET = ["background-networking", "component-update", "sync", "quic"]

#: When the preview was painted. If the map came before it, that is now.
_FIRST_PICTURE = """() => {
  const observer = new PerformanceObserver(() => {});
  observer.observe({ type: "element", buffered: true });
  return performance.timeOrigin + (observer.takeRecords()[0]?.startTime ?? performance.now());
}"""
_TIME_ENTER = """() => {
  window.waits = [];
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  const note = () => waits.push(performance.now() - pressed);
  const painted = () => requestAnimationFrame(() => setTimeout(note));
  const editor = document.querySelector("#editor");
  new MutationObserver(painted).observe(editor, { attributeFilter: ["data-window"] });
}"""
_PAN = """async ([zoom, frames]) => {
  const { viewport } = (await import(new URL("map.js", location))).map;
  viewport.fit();
  viewport.draw();
  viewport.zoom(zoom);
  const times = [];
  for (let frame = 0; frame <= frames; frame++) {
    viewport.pan(5, 3);
    times.push(await new Promise(requestAnimationFrame));
  }
  return times;
}"""


def measure(browser: Browser, side: int, folder: Path) -> np.ndarray:
    """Prints the figures, and returns the server's peak memory before and after the export."""
    scene = folder / f"mosaic-{side}.tif"
    output = folder / f"review-{side}"
    page = browser.new_page(viewport={"width": 1280, "height": 680})
    page.set_default_timeout(20 * 60 * 1000)
    write_mosaic(scene, side)
    print(f"{side * side / 1e6:,.0f} megapixels")
    time.sleep(2)  # A new tab is busy with itself for a while.
    command = [sys.executable, "-m", "speckdet", "review", scene, "--model", "airplanes"]
    command += ["--output", output, "--seed", "0", "--no-browser", "--json"]
    started = time.time()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            page.goto(json.loads(server.stdout.readline())["address"])
            page.wait_for_selector("#map[aria-busy=false]")
            whole = time.time() - started
            first = page.evaluate(_FIRST_PICTURE) / 1000 - started
            print(f"  first picture after {first:.2f} s, the whole scene after {whole:.2f} s")
            page.wait_for_selector("#status[data-tone=good]")
            print(f"  detection ended after {time.time() - started:.0f} s")
            time_windows(page)
            time_panning(page, side)
            megabytes = process_megabytes(server.pid)
            print(f"  the server's memory: {megabytes:.0f} MB at its peak")
            page.keyboard.press("e")
            page.click("#write")
            page.wait_for_selector("#written")
            size = (output / "summary/map.html").stat().st_size / 1e6
            print(f"  the client's file: {size:.1f} MB")
            with_export = process_megabytes(server.pid)
            print(f"  the server's memory, with that: {with_export:.0f} MB")
        finally:
            server.terminate()
    page.close()
    scene.unlink()
    return np.array([megabytes, with_export])


def time_windows(page: Page) -> None:
    page.keyboard.press("c")
    page.click("[data-command=start]")
    page.wait_for_selector("#editor[data-window]")
    page.evaluate(_TIME_ENTER)
    for _ in range(WINDOWS):
        page.wait_for_timeout(PAUSE_MILLISECONDS)
        shown = page.get_attribute("#editor", "data-window")
        page.keyboard.press("Enter")
        page.wait_for_selector(f"#editor:not([data-window='{shown}'])")
    page.wait_for_timeout(PAUSE_MILLISECONDS)
    waits = page.evaluate("waits")
    print(
        f"  from Enter to the next window: median {np.median(waits):.0f} ms, most {max(waits):.0f}"
    )


def time_panning(page: Page, side: int) -> None:
    """The mosaic has fewer objects than that, so the page is handed generated ones."""
    boxes = tiny_boxes(np.random.default_rng(0), DETECTIONS, side)
    rows = np.column_stack([boxes, np.ones(DETECTIONS), np.zeros(DETECTIONS)]).astype("<f4")
    page.route("**/objects", lambda route: route.fulfill(body=rows.tobytes()))
    page.keyboard.press("m")
    page.wait_for_selector(f".count:text-is('{DETECTIONS:,}')")
    page.unroute("**/objects")
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_seconds() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    for zoom in (1.2, 4, 12, 40):
        before = busy_seconds()
        frames = np.diff(page.evaluate(_PAN, [zoom, FRAMES]))
        work = 1000 * (busy_seconds() - before) / FRAMES
        print(
            f"  panning {DETECTIONS:,} detections at zoom {zoom}: {1000 / frames.mean():.0f} "
            f"frames a second, the longest {frames.max():.0f} ms; {work:.1f} ms of processor time"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000, help="of the mosaic, in px")
    parser.add_argument("--ten-times", action="store_true", help="also ten times that area")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in _QUIET]
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        usual = measure(chromium, arguments.side, Path(scratch))
        if arguments.ten_times:
            large = measure(chromium, round(arguments.side * 10**0.5), Path(scratch))
            before, after = large / usual - 1
            print(
                f"At ten times the area, the server's memory grows by {before:.0%}, and by "
                f"{after:.0%} with the export."
            )
