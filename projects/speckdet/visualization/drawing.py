"""Pictures in which tiny objects stay visible: thin outlines around them, and names in a legend.

Images are (H, W, 3) uint8 RGB.
"""

import colorsys
import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from speckdet.files import write_bytes
from speckdet.imagery.scene import Window
from speckdet.imagery.view import View
from speckdet.inference.tiling import Tile, plan_tiles
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels
from speckdet.structures.shapes import Shapes

Colour = tuple[int, int, int]
GREEN = (40, 230, 60)
BLUE = (40, 140, 255)
RED = (255, 45, 45)
GREY = (190, 190, 190)
_PAPER = (24, 24, 28)
#: Small images are enlarged by whole factors, up to this many px.
ENLARGE_TO = 1280
#: Scenes are shrunk to this many.
SHRINK_TO = 2048


class Layer(NamedTuple):
    name: str
    colour: Colour
    shapes: Shapes


def class_colour(number: int) -> Colour:
    """From yellow, in golden steps around the hues, so that any first few differ well."""
    red, green, blue = colorsys.hsv_to_rgb((0.15 + 0.382 * number) % 1, 0.9, 255)
    return int(red), int(green), int(blue)


def class_layers(shapes: Labels | Detections, names: Sequence[str]) -> list[Layer]:
    present = np.unique(shapes.classes).tolist()
    return [Layer(names[k], class_colour(k), shapes[shapes.classes == k]) for k in present]


def to_rgb(pixels: np.ndarray) -> np.ndarray:
    """A model's input as a picture: its first three channels."""
    shown = pixels if pixels.shape[2] == 3 else pixels[..., [0, 1, min(2, pixels.shape[2] - 1)]]
    return shown if shown.dtype == np.uint8 else shown.clip(0, 255).astype(np.uint8)


def draw_outlines(image: np.ndarray, layers: Sequence[Layer], zoom: float) -> None:
    """In place, just outside each shape, on an image `zoom` times the shapes' scale."""
    for layer, ring in product(layers, range(2 if zoom >= 3 else 1)):
        shapes = layer.shapes.scale(zoom, zoom)
        _draw(image, _outlines(shapes, ring, zoom), layer.colour)
        if shapes.kind == "point":  # A dark rim, or the small ring is lost on a bright object.
            _draw(image, _outlines(shapes, ring + 1, zoom), (0, 0, 0))


def _draw(image: np.ndarray, outlines: np.ndarray, colour: Colour) -> None:
    for start in range(0, len(outlines), 10_000):
        cv2.polylines(image, list(outlines[start : start + 10_000].astype(np.int32)), True, colour)


def _outlines(shapes: Shapes, ring: int, zoom: float) -> np.ndarray:
    """(N, corners, 2) in whole pixels. A point gets a small circle."""
    if shapes.kind == "oriented":
        return np.floor(shapes.grown(ring + 0.5).corners)
    if shapes.kind == "point" and not shapes.areas.any():
        angles = np.linspace(0, 2 * np.pi, 13)[:-1]
        radius = np.clip(2 * zoom, 2, 7) + ring
        circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
        return np.floor(shapes.centres)[:, None] + circle.round()
    return Shapes(shapes.pixel_bounds + np.array([-1 - ring, -1 - ring, ring, ring])).corners


def picture(
    image: np.ndarray, layers: Sequence[Layer], zoom: float = 1, side: int = ENLARGE_TO
) -> np.ndarray:
    """Enlarged if it is small, with outlines, and the layers' counts underneath."""
    factor = max(1, side // max(image.shape[:2]))
    image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    draw_outlines(image, layers, zoom * factor)
    entries = [(f"{layer.name}: {len(layer.shapes):,}", layer.colour) for layer in layers]
    return np.vstack([image, legend(entries or [("no objects", GREY)], image.shape[1])])


def legend(entries: Sequence[tuple[str, Colour]], width: int) -> np.ndarray:
    font = _font()
    line = 24
    places = []
    x = 8
    y = 0
    for text, _ in entries:
        length = font.getlength(text) + 20
        if x > 8 and x + length > width:
            x, y = 8, y + line
        places.append((x, y + 3))
        x += int(length)
    strip = Image.new("RGB", (width, y + line), _PAPER)
    for place, (text, colour) in zip(places, entries):
        ImageDraw.Draw(strip).text(place, " ".join(text.split()), colour, font)
    return np.asarray(strip)


def sheet(images: Sequence[np.ndarray], columns: int | None = None) -> np.ndarray:
    columns = columns or len(images)
    height, width = np.max([image.shape[:2] for image in images], axis=0) + 6
    canvas = np.full((-(-len(images) // columns) * height, columns * width, 3), _PAPER, np.uint8)
    for number, image in enumerate(images):
        row, column = divmod(number, columns)
        canvas[Window(column * width + 3, row * height + 3, *image.shape[1::-1]).slices] = image
    return canvas


def encode(image: np.ndarray, suffix: str) -> bytes:
    # JPEG halves the colour resolution by default, which would wash out one-pixel outlines.
    jpeg = [
        cv2.IMWRITE_JPEG_QUALITY,
        90,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    return cv2.imencode(
        suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), jpeg if suffix == ".jpg" else []
    )[1].tobytes()


def save_picture(path: Path, image: np.ndarray) -> None:
    write_bytes(path, encode(image, path.suffix))


class Overview:
    """A picture of a whole image, put together from its tiles as they pass."""

    def __init__(self, width: int, height: int, packed: bytes | None = None):
        self._zoom = min(1, SHRINK_TO / max(width, height))
        shape = [max(1, round(side * self._zoom)) for side in (height, width)]
        self._image = np.zeros((*shape, 3), np.uint8)
        if packed:
            self._image[:] = np.asarray(Image.open(io.BytesIO(packed)))

    def packed(self) -> bytes:
        return encode(self._image, ".jpg")

    def add(self, tile: Tile, pixels: np.ndarray, valid: np.ndarray | None) -> None:
        """Each tile fills its own core, so several threads may add theirs in any order."""
        x, y, width, height = tile.window
        x0, y0, x1, y1 = (round(edge * self._zoom) for edge in (x, y, x + width, y + height))
        if x1 <= x0 or y1 <= y0:
            return
        size = (x1 - x0, y1 - y0)
        small = to_rgb(pixels)
        while len(small) >= 2 * size[1] and min(small.shape[:2]) > 1:
            # Halving is several times as fast as averaging over areas of any size.
            small = cv2.resize(small, (small.shape[1] // 2, len(small) // 2))
        small = cv2.resize(small, size)
        if valid is not None:
            small[cv2.resize(valid.astype(np.uint8), size) == 0] = 0
        left, top, right, bottom = (
            np.clip(np.multiply(tile.core, self._zoom), [x0, y0] * 2, [x1, y1] * 2)
            .round()
            .astype(int)
        )
        self._image[top:bottom, left:right] = small[top - y0 : bottom - y0, left - x0 : right - x0]

    def paint_onto(self, other: "Overview") -> None:
        """Which has other tiles of the same image."""
        np.maximum(other._image, self._image, out=other._image)

    def picture(self, layers: Sequence[Layer]) -> np.ndarray:
        return picture(self._image, layers, self._zoom)


def overview_of(view: View) -> Overview:
    with view.scene as scene:
        overview = Overview(scene.width, scene.height)
        for tile in plan_tiles(scene.width, scene.height, 1024, 0):
            overview.add(tile, *view.read(tile.window))
    return overview


@cache
def _font() -> ImageFont.FreeTypeFont:
    # Pillow's own font has only Latin letters.
    matplotlib = find_spec("matplotlib")  # Importing it would take longer than a small scene.
    assert matplotlib is not None and matplotlib.origin is not None
    return ImageFont.truetype(
        str(Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"), 15
    )
