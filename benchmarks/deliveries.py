"""The files that people bring, made from the shared data, and a slow server to fetch them from."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from mosaic import write_mosaic

from speckdet.data.opening import open_dataset

#: In seconds: what the server takes to begin each reply.
DELAY = 0.08
#: The mosaic's pixels are 1 m, and the fine one's an eighth of the 1.2 m that `airplanes` wants.
_FINE_FACTOR = 8


def made(folder: Path, name: str) -> Path:
    """One of `MAKERS`, which is kept in `folder` for the next run."""
    path = folder / name
    if not path.exists():
        unfinished = folder / "unfinished"
        unfinished.mkdir(parents=True, exist_ok=True)
        MAKERS[name](folder, unfinished / name)
        (unfinished / name).rename(path)
    return path


def _copy(folder: Path, path: Path, **options: Any) -> None:
    rasterio.shutil.copy(made(folder, "mosaic.tif"), path, **options)


def _fine(folder: Path, path: Path) -> None:
    """A corner of the mosaic, enlarged to 20,000 px."""
    with rasterio.open(made(folder, "mosaic.tif")) as file:
        planes = file.read(window=((0, 2500), (0, 2500)))
        profile = file.profile | {"width": 20_000, "height": 20_000, "interleave": "band"}
    profile["transform"] = rasterio.Affine(0.15, 0, 400_000, 0, -0.15, 5_000_000)
    plain = path.with_name("plain.tif")
    with rasterio.open(plain, "w", **profile) as file:
        for band, plane in enumerate(planes, start=1):
            size = _FINE_FACTOR * len(plane)
            file.write(cv2.resize(plane, (size, size), interpolation=cv2.INTER_CUBIC), band)
    rasterio.shutil.copy(plain, path, driver="COG", compress="JPEG", resampling="AVERAGE")
    plain.unlink()


def _sentinel2(folder: Path, path: Path) -> None:
    """A quarter of a tile: a port, over and over, in ESA's encoding and its blocks of 1,024 px."""
    side = 5490
    scene = max((s.scene for s in open_dataset("sentinel2-ships").split("val")), key=_area)
    values = (scene.read().pixels / 6.5535 + 1000).astype(np.uint16)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 399_960, 0, -10, 5_000_040)}
    lossless = {"quality": 100, "reversible": True, "blockxsize": 1024, "blockysize": 1024}
    path.mkdir(exist_ok=True)
    for band, plane in zip(("B04", "B03", "B02", "B08"), values.transpose(2, 0, 1)):
        name = path / f"T33TUL_20240101T100000_{band}.jp2"
        form = {"width": side, "height": side, "count": 1, "dtype": "uint16"}
        with rasterio.open(name, "w", "JP2OpenJPEG", **form, **place, **lossless) as file:
            file.write(np.pad(plane, (0, side), "symmetric")[:side, :side], 1)


def _area(scene: Any) -> int:
    return scene.width * scene.height


MAKERS: dict[str, Callable[[Path, Path], object]] = {
    "mosaic.tif": lambda _, path: write_mosaic(path, 10_000),
    "lzw.tif": partial(_copy, driver="GTiff", compress="LZW"),
    "deflate.tif": partial(_copy, driver="COG", compress="DEFLATE", overviews="NONE"),
    "jpeg.tif": partial(_copy, driver="COG", compress="JPEG", overviews="NONE"),
    "fine.tif": _fine,
    "sentinel2": _sentinel2,
}


@contextmanager
def served(path: Path, ranges: list[int]) -> Iterator[str]:
    """Its URL on this machine. `ranges` gets the length of each that is asked for."""
    content = path.read_bytes()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_HEAD(self) -> None:
            self._begin(200, {"Content-Length": len(content)})

        def do_GET(self) -> None:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            body = content[first : last + 1]
            place = f"bytes {first}-{first + len(body) - 1}/{len(content)}"
            ranges.append(len(body))
            self._begin(206, {"Content-Length": len(body), "Content-Range": place})
            self.wfile.write(body)

        def _begin(self, status: int, headers: dict[str, object]) -> None:
            time.sleep(DELAY)
            self.send_response(status)
            for name, value in {**headers, "Accept-Ranges": "bytes", "ETag": '"1"'}.items():
                self.send_header(name, str(value))
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{path.name}"
        finally:
            server.shutdown()
