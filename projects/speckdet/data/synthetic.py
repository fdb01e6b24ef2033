"""Generated overhead scenes, for the demo and for tests. They are drawings, not real imagery."""

from pathlib import Path

import cv2
import numpy as np

from speckdet.files import write_bytes
from speckdet.structures.shapes import Shapes

CLASSES = ("airplane", "ship", "vehicle")
#: Each class's outline, nose to the right, and the range of its length in px.
_OUTLINES = (
    [
        (0.5, 0),
        (0.35, 0.08),
        (0.12, 0.08),
        (-0.1, 0.5),
        (-0.22, 0.5),
        (-0.12, 0.08),
        (-0.35, 0.06),
        (-0.5, 0.22),
    ],
    [(0.5, 0), (0.25, 0.15), (-0.5, 0.15)],
    [(0.5, 0.25), (-0.5, 0.25)],
)
_LENGTHS = ((11, 24), (9, 24), (5, 10))
_FINE = 4  # Shapes are drawn this much larger and averaged down, as a sensor would.


def generate_scene(seed: int, size: int = 192) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An (H, W, 3) uint8 image, its (N, 4) boxes of 4 to 24 px, and their classes."""
    rng = np.random.default_rng(seed)
    canvas, water = _ground(rng, size)
    boxes: list[np.ndarray] = []
    classes = []
    for _ in range(size * size // 1200):
        centre = rng.uniform(13, size - 13, 2)
        if any(
            (abs(centre - (box[:2] + box[2:]) / 2) < 12 + (box[2:] - box[:2]) / 2).all()
            for box in boxes
        ):
            continue
        on_water = water[int(centre[1]), int(centre[0])]
        if rng.random() < 0.3:
            _distractor(canvas, centre, on_water, rng)
            continue
        kind = 1 if on_water else int(rng.choice([0, 2]))
        points = _outline(kind, rng) + centre
        colour = (
            rng.permutation([245, 40, rng.uniform(30, 250)])
            if kind == 2
            else rng.uniform(205, 255, 3)
        )
        for shift, paint in ((0.7, [25, 25, 30]), (0, colour.tolist())):
            cv2.fillPoly(canvas, [((points + shift) * _FINE - 0.5).round().astype(np.int32)], paint)
        boxes.append(np.hstack([points.min(axis=0), points.max(axis=0)]))
        classes.append(kind)
    image = cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA)
    image = (image * rng.uniform(0.8, 1.05) + rng.normal(0, 3, image.shape)).clip(0, 255)
    return image.astype(np.uint8), np.reshape(boxes, (-1, 4)), np.array(classes, np.int64)


def write_scenes(folder: Path, counts: dict[str, int], size: int = 192) -> None:
    """A data set in the YOLO layout, with this many scenes per split. No scene is repeated."""
    write_bytes(folder / "classes.txt", "\n".join(CLASSES).encode())
    splits = [split for split, count in counts.items() for _ in range(count)]
    for seed, split in enumerate(splits):
        image, boxes, classes = generate_scene(seed, size)
        rows = np.hstack([Shapes(boxes).centres, Shapes(boxes).sides]) / size
        lines = [f"{k} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for k, (x, y, w, h) in zip(classes, rows)]
        name = f"generated_{seed:04d}"
        write_bytes(folder / "labels" / split / f"{name}.txt", "".join(lines).encode())
        write_bytes(
            folder / "images" / split / f"{name}.png",
            cv2.imencode(".png", image[..., ::-1])[1].tobytes(),
        )


def _ground(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Fields, roads and water at the fine scale, and where the water is."""

    def field(cells: int) -> np.ndarray:
        return cv2.resize(
            rng.normal(size=(cells, cells)), (size, size), interpolation=cv2.INTER_CUBIC
        )

    mix = (0.5 + 0.4 * field(5)).clip(0, 1)[..., None]
    image = mix * [78, 108, 62] + (1 - mix) * [146, 132, 104] + 7 * field(size // 4)[..., None]
    for start, end in rng.integers(-size // 2, size * 3 // 2, (3, 2, 2)).tolist():
        cv2.line(image, start, end, [float(rng.uniform(95, 135))] * 3, int(rng.integers(5, 14)))
    water = field(3) > 0.4
    image[water] = [32, 68, 98] + 4 * field(size // 3)[water][:, None]
    return cv2.resize(image.astype(np.float32), None, fx=_FINE, fy=_FINE), water


def _outline(kind: int, rng: np.random.Generator) -> np.ndarray:
    half = np.array(_OUTLINES[kind])
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = np.vstack([half, half[::-1] * [1, -1]]) @ turn
    extent = np.ptp(points, axis=0)
    return points * max(rng.uniform(*_LENGTHS[kind]) / extent.max(), 4 / extent.min())


def _distractor(
    canvas: np.ndarray, centre: np.ndarray, on_water: bool, rng: np.random.Generator
) -> None:
    """Things of an object's size that are none: rocks and foam, trees, tanks and roofs."""
    x, y = (centre * _FINE).astype(int).tolist()
    radius = int(rng.uniform(2, 6) * _FINE)
    shade = rng.uniform(150, 235)
    kind = rng.integers(3)
    if on_water or kind == 0:
        cv2.circle(canvas, (x, y), radius, [shade] * 3, -1)
    elif kind == 1:
        cv2.circle(canvas, (x, y), radius, [30, shade / 3, 28], -1)
    else:
        cv2.rectangle(
            canvas,
            (x - radius, y - radius),
            (x + radius, y + radius),
            [shade, 0.7 * shade, 0.6 * shade],
            -1,
        )
