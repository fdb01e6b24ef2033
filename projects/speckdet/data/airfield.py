"""A drawing of an airfield, on which a newcomer can try every step. It is not real imagery."""

from typing import NamedTuple

import cv2
import numpy as np

WIDTH, HEIGHT = 2400, 1600
#: Metres per pixel, at which the drawn airplanes are the size of airliners.
RESOLUTION = 1.2
#: Left, top, right and bottom, in px.
DISTRICTS = {"north": (0, 0, WIDTH, 800), "south": (0, 800, WIDTH, HEIGHT)}
_APRONS = [
    (120, 170, 900, 560),
    (1050, 110, 1750, 560),
    (220, 1040, 1100, 1470),
    (1260, 1040, 2260, 1330),
]
_TANK_FARMS = [(1900, 90, 2330, 520), (1300, 1390, 2200, 1560)]
#: The right half of an airplane's outline: nose up, around its centre.
_HALF = [(0, -14), (1.4, -11), (1.4, -3), (13, 3), (13, 4.5), (1.4, 2), (1, 10), (5, 13), (5, 14)]
AIRPLANE = np.array([*_HALF, (0, 13), *[(-x, y) for x, y in reversed(_HALF)]])
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_FINE = 4  # Shapes are drawn this much larger and averaged down, as a sensor would.

Rectangle = tuple[int, int, int, int]


class Airfield(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) uint8
    airplanes: np.ndarray  # (N, 4) boxes
    tanks: np.ndarray


def draw_airfield() -> Airfield:
    """The same one each time."""
    rng = np.random.default_rng(0)
    canvas = _ground(rng)
    airplanes = [box for apron in _APRONS for box in _park_airplanes(canvas, apron, rng)]
    tanks = [box for farm in _TANK_FARMS for box in _build_tanks(canvas, farm, rng)]
    pixels = cv2.GaussianBlur(canvas, (0, 0), 0.5) + rng.normal(0, 1.5, (HEIGHT, WIDTH, 1))
    return Airfield(pixels.clip(0, 255).astype(np.uint8), np.array(airplanes), np.array(tanks))


def _ground(rng: np.random.Generator) -> np.ndarray:
    """Grass, a runway with its taxiways, and concrete."""

    def patches(side: int) -> np.ndarray:
        coarse = rng.standard_normal((HEIGHT // side, WIDTH // side), np.float32)
        return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)[..., None]

    dryness = (0.5 + 0.25 * patches(200) + 0.08 * patches(25)).clip(0, 1)
    canvas = (dryness * [138, 130, 92] + (1 - dryness) * [76, 104, 62]).astype(np.float32)
    for y, half_width in ((660, 12), (800, 26), (940, 12)):
        canvas[y - half_width : y + half_width, 60:-60] = 84
    for x in (72, 500, 1400, WIDTH - 72):
        canvas[650:950, x - 12 : x + 12] = 84
    for x in (500, 1400):
        canvas[540:1060, x - 12 : x + 12] = 84
    for x in range(120, WIDTH - 120, 50):
        canvas[799:801, x : x + 26] = 215
    for left, top, right, bottom in _APRONS:
        canvas[top:bottom, left:right] = rng.uniform(100, 135) * np.array([1, 0.99, 0.95])
    for left, top, right, bottom in _TANK_FARMS:
        canvas[top:bottom, left:right] = (140, 124, 100)
    return canvas + 2 * patches(40) + 1.5 * patches(5)


def _park_airplanes(
    canvas: np.ndarray, apron: Rectangle, rng: np.random.Generator
) -> list[np.ndarray]:
    """In rows. Some are nearly as grey as the concrete, so that there are misses to correct."""
    left, top, right, bottom = apron
    boxes = []
    for y in range(top + 35, bottom - 25, 60):
        heading = rng.choice([0, 0.7, np.pi, np.pi + 0.7])
        size = rng.uniform(0.8, 1.2)
        for x in range(left + 35, right - 25, 42):
            if rng.random() < 0.3:
                continue
            angle = heading + rng.normal(0, 0.06)
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            outline = size * AIRPLANE @ turn + rng.normal((x, y), 1.5)
            concrete = canvas[y, x].mean()
            if rng.random() < 0.15:
                _paint(canvas, outline, concrete - rng.uniform(8, 20))
            else:
                _paint(canvas, outline + 1.5, 45)
                _paint(canvas, outline, rng.uniform(205, 250))
            boxes.append(np.hstack([outline.min(axis=0), outline.max(axis=0)]))
    return boxes


def _build_tanks(canvas: np.ndarray, farm: Rectangle, rng: np.random.Generator) -> list[np.ndarray]:
    """Round, among square sheds of the same size and paint."""
    left, top, right, bottom = farm
    boxes = []
    for y in range(top + 20, bottom - 15, 28):
        for x in range(left + 20, right - 15, 28):
            centre = rng.normal((x, y), 1.5)
            radius = rng.uniform(5, 9)
            shade = rng.uniform(175, 240)
            kind = rng.choice(["tank", "shed", "nothing"], p=[0.6, 0.12, 0.28])
            if kind == "nothing":
                continue
            outline = centre + radius * (_CIRCLE if kind == "tank" else 1.2 * _CIRCLE[4::8])
            _paint(canvas, outline + 2, 55)
            _paint(canvas, outline, shade)
            if kind == "tank":
                _paint(canvas, centre + 0.75 * radius * _CIRCLE, 0.9 * shade)
                boxes.append(np.hstack([centre - radius, centre + radius]))
    return boxes


def _paint(canvas: np.ndarray, outline: np.ndarray, shade: float) -> None:
    low = np.floor(outline.min(axis=0)).astype(int)
    high = np.ceil(outline.max(axis=0)).astype(int)
    fine = np.zeros(_FINE * (high - low)[::-1], np.float32)
    cv2.fillPoly(fine, [np.rint(_FINE * (outline - low) - 0.5).astype(np.int32)], [1.0])
    cover = cv2.resize(fine, (high - low).tolist(), interpolation=cv2.INTER_AREA)[..., None]
    ground = canvas[low[1] : high[1], low[0] : high[0]]
    ground += cover * (shade - ground)
