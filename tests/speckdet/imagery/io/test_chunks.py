"""Large files are decoded in several threads, and each block once."""

import pickle
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.env import get_gdal_config

from speckdet.errors import SpeckDetError
from speckdet.imagery.io import chunks, raster
from speckdet.imagery.io.chunks import ChunkReader, Grid
from speckdet.imagery.io.handles import Handles
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.scene import StoredPixels, Window
from speckdet.imagery.view import view_of
from speckdet.inference.options import Options
from speckdet.inference.tiling import plan_tiles
from support.datasets import write_raster
from support.models import spot_detector, spots

WIDTH, HEIGHT = 600, 420
BOXES = [(x, y, x + 9, y + 7) for x in range(5, 580, 37) for y in range(5, 400, 41)]
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 32}
LAYOUTS = {"strips": {"compress": "LZW"}, "tiles": {"compress": "DEFLATE", **TILED}}


@pytest.fixture
def decoded(monkeypatch):
    """Small files count as large. It gets the name and the window of each decoding."""
    monkeypatch.setattr(raster, "_SMALL", 2**14)
    monkeypatch.setattr(raster, "cores", lambda: 3)
    monkeypatch.setattr(chunks, "_WIDTH", 64)
    monkeypatch.setattr(chunks, "_PIXELS", 2**13)
    calls = []
    decode = RasterScene._decode

    def recording(scene, window, bands, cache_bytes):
        calls.append((scene.path.name, window))
        return decode(scene, window, bands, cache_bytes)

    monkeypatch.setattr(RasterScene, "_decode", recording)
    return calls


def pixels_in(calls):
    return sum(window.width * window.height for _, window in calls)


def boxes_of(found):
    return sorted(map(tuple, found.boxes.tolist()))


@given(st.integers(1, 300), st.integers(1, 300), st.integers(9, 400), st.integers(9, 90))
def test_any_window_is_right_and_an_expected_chunk_is_decoded_once(width, height, across, down):
    image = np.random.default_rng(width).integers(0, 255, (height, width, 2))
    calls = Counter()

    def decode(window):
        calls[window] += 1
        return StoredPixels(image[window.slices], image[window.slices][..., 0] > 9)

    def check(window):
        pixels, valid = reader.read(window)
        assert (pixels == image[window.slices]).all() and (valid == (pixels[..., 0] > 9)).all()

    windows = [tile.window for tile in plan_tiles(width, height, 96, 32)]
    grid = Grid(Window(0, 0, width, height), across, down)
    reader = ChunkReader(decode, grid, windows, threads=2, spare=0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, windows))
    assert set(calls.values()) == {1} and not (reader._needed or reader._spare)
    check(Window(width // 3, height // 2, width - width // 3, 1))
    reader.stop()
    assert reader.read(windows[0]) is None


def test_what_is_kept_does_not_grow_with_the_height():
    def most_kept(height):
        windows = [tile.window for tile in plan_tiles(256, height, 96, 32)]
        pixels = StoredPixels(np.zeros((32, 32, 1)), None)
        grid = Grid(Window(0, 0, 256, height), 32, 32)
        reader = ChunkReader(lambda _: pixels, grid, windows, threads=2, spare=3)
        kept = [reader.read(w) and len(reader._needed) + len(reader._spare) for w in windows]
        reader.stop()
        return max(kept)

    assert most_kept(32 * 65) == most_kept(32 * 9) < 24


@pytest.mark.parametrize("threads", [0, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_scene_is_decoded_once_and_released(layout, threads, decoded, tmp_path):
    pixels = spots(BOXES, WIDTH, HEIGHT)
    pixels[390:, 300:] = 0
    path = write_raster(tmp_path / "a.tif", pixels, nodata=0, **LAYOUTS[layout])
    detector = spot_detector()
    detector.network.threads = threads
    before = threading.active_count(), get_gdal_config("GDAL_CACHEMAX")
    scene = open_scene(path)
    options = Options(tile=128)
    (found,) = detector.stream([view_of(scene, detector.info.input_spec, options)], options)
    assert boxes_of(found) == BOXES and pixels_in(decoded) == WIDTH * HEIGHT
    assert (threading.active_count(), get_gdal_config("GDAL_CACHEMAX")) == before
    assert (pickle.loads(pickle.dumps(scene)).read().pixels == pixels).all()


def test_the_runs_of_a_scene_share_what_is_decoded(decoded, tmp_path):
    path = write_raster(tmp_path / "a.tif", spots(BOXES, WIDTH, HEIGHT), **LAYOUTS["strips"])
    detector = spot_detector()
    options = Options(tile=128)
    view = view_of(open_scene(path), detector.info.input_spec, options)
    runs = [tile for run in range(7) for tile in detector.share_of(view, options, run, 7)]
    assert boxes_of(detector.merged(runs, view)) == BOXES and pixels_in(decoded) == WIDTH * HEIGHT


def test_a_sample_of_the_values_is_kept_for_the_tiles(decoded, ships, tmp_path):
    rng = np.random.default_rng(0)
    for band, level in {"B02": 1600, "B03": 1500, "B04": 1400, "B08": 1200}.items():
        plane = rng.integers(level, level + 50, (HEIGHT, WIDTH, 1)).astype(np.uint16)
        place = rasterio.Affine(8.5, 0, 5e5, 0, -8.5, 4e6)
        with rasterio.open(
            write_raster(tmp_path / f"s_{band}.tif", plane, transform=place, **TILED), "r+"
        ) as file:
            file.scales, file.offsets = [1e-4], [-0.1]
    ships(tmp_path, tile=256)
    assert pixels_in(decoded) == 4 * WIDTH * HEIGHT


def test_a_file_that_is_cut_short_stops_all_threads(decoded, tmp_path):
    path = write_raster(tmp_path / "a.tif", spots(BOXES, WIDTH, HEIGHT), **TILED)
    path.write_bytes(path.read_bytes()[:400_000])
    threads = threading.active_count()
    with pytest.raises(SpeckDetError, match="cut short"):
        spot_detector()(path, tile=128)
    assert threading.active_count() == threads


def test_a_url_is_fetched_ahead_and_in_parallel(decoded, server, monkeypatch):
    path = write_raster(server.folder / "a.tif", spots(BOXES, WIDTH, HEIGHT), **TILED)
    # The first tile has four chunks. This passes only if more than that are under way at once.
    together = threading.Barrier(8, timeout=20)
    decode = RasterScene._decode

    def waiting(scene, window, bands, cache_bytes):
        if next(numbers) < together.parties:
            together.wait()
        return decode(scene, window, bands, cache_bytes)

    numbers = iter(range(10**6))
    monkeypatch.setattr(RasterScene, "_decode", waiting)
    assert boxes_of(spot_detector()(f"{server.url}/{path.name}", tile=128)) == BOXES
    assert pixels_in(decoded) == WIDTH * HEIGHT


def test_further_handles_on_a_url_ask_the_server_nothing(server):
    write_raster(server.folder / "a.tif", np.zeros((64, 64, 3), np.uint8), tiled=True)
    handles = Handles(f"{server.url}/a.tif", None, None)

    def requests_with(more):
        """Each holds its handle while the next is opened."""
        if not more:
            return len(server.requests())
        return handles.use(lambda _: requests_with(more - 1), 2**20)

    assert requests_with(1) == requests_with(4)
    handles.close()
