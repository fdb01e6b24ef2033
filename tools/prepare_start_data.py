#!/usr/bin/env python
"""Make the set that SpeckNet's starting weights learn from.

It has the training images of three public sets with their own objects, and random shapes drawn on
them. Some shapes are classes. The others are new each time and have no label, so that the network
has to look at an outline to tell.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from speckdet.data.opening import open_dataset
from speckdet.structures.labels import Labels

#: Each set's class, its share of the images, and the zoom that makes its objects tiny.
SOURCES = {
    "urban-trees-all": ("tree", 0.6, 1.0),
    "aerial-cars": ("car", 0.22, 0.5),
    "wind-turbines": ("wind turbine", 0.18, 0.5),
}
SIDE = 192
SHAPES = 10
TREE_SIDE = 14
FINE = 4  # Shapes are drawn this much larger and averaged down, as a sensor would.
Parts = list[np.ndarray]


def random_outline(rng: np.random.Generator) -> np.ndarray:
    """Within 0.5 of 0: from round to angular, from even to ragged, and from compact to long."""
    corners = rng.choice([3, 4, 4, 5, 7, 10, 16])
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    radii = 1 - rng.choice([0, 0.3, 0.8]) * rng.random(corners)
    outline = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return outline / abs(outline).max(axis=0) * (0.5, 0.5 * min(1, rng.uniform(0.2, 1.4)))


def random_shape(rng: np.random.Generator) -> Parts:
    """A body, and up to two marks on it."""
    body = random_outline(rng)
    marks = [
        (random_outline(rng) * rng.uniform(0.6, 1.4) + rng.uniform(-0.3, 0.3, 2)) * body.max(axis=0)
        for _ in range(rng.integers(3))
    ]
    return [body, *marks]


def draw(image: np.ndarray, parts: Parts, sun: np.ndarray, rng: np.random.Generator) -> None:
    """With its shadow, and a paint that is often grey and always stands out a little."""

    def cover(polygons: Parts, shift: np.ndarray) -> np.ndarray:
        mask = np.zeros(FINE * (high - low)[::-1], np.uint8)
        for polygon in polygons:
            cv2.fillPoly(mask, [np.rint((polygon + shift - low) * FINE - 0.5).astype(int)], [255])
        return cv2.resize(mask, (high - low).tolist(), interpolation=cv2.INTER_AREA) / 255

    points = np.vstack(parts)
    low = (points.min(axis=0) - 4).astype(int).clip(0)
    high = (points.max(axis=0) + 5).astype(int).clip(max=image.shape[1::-1])
    ground = image[low[1] : high[1], low[0] : high[0]]
    grey = ground.mean() + rng.choice([1, 1, -1]) * rng.uniform(35, 130)
    ground *= 1 - rng.uniform(0.2, 0.7) * cover(parts, sun)[..., None]
    for polygons, step in ((parts[:1], 0), (parts[1:], rng.choice([-1, 1]) * rng.uniform(25, 80))):
        paint = (grey + step + rng.normal(0, rng.choice([4, 35]), 3)).clip(0, 255)
        ground += cover(polygons, np.zeros(2))[..., None] * (paint - ground)


def add_shapes(
    image: np.ndarray, labels: Labels, shapes: list[Parts], rng: np.random.Generator
) -> Labels:
    sun = rng.normal(0, 0.9, 2)
    taken = labels
    for kind in rng.integers(-4, len(shapes), image[..., 0].size // 1500).tolist():
        angle = rng.uniform(0, 2 * np.pi)
        length = 6 * 6 ** rng.random()
        turn = length * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        centre = rng.uniform(length / 2, np.array(image.shape[1::-1]) - length / 2)
        stretch = rng.uniform(0.85, 1.15, 2)
        shape = shapes[kind] if kind >= 0 else random_shape(rng)
        parts = [(part * stretch) @ turn + centre for part in shape]
        outline = np.vstack(parts).ravel().tolist()
        new = Labels.from_outlines([outline], classes=len(SOURCES) + kind)
        if (abs(taken.centres - new.centres) < 0.4 * (taken.sides + new.sides)).all(axis=1).any():
            continue
        draw(image, parts, sun, rng)
        taken = Labels.join([taken, new])
        labels = Labels.join([labels, new]) if kind >= 0 else labels
    return labels


def grounds(source: str, number: int) -> list[tuple[np.ndarray, Labels]]:
    found = []
    zoom = SOURCES[source][2]
    for sample in open_dataset(source).split("train"):
        pixels = np.ascontiguousarray(sample.scene.read().pixels[..., :3])
        sample.scene.close()
        boxes = sample.labels.objects.sized(TREE_SIDE).as_kind("box").scale(zoom, zoom).boxes
        pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        found.append((pixels, Labels(boxes, number)))
    return found


def main(output: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng) for _ in range(SHAPES)]
    sets = [grounds(source, number) for number, source in enumerate(SOURCES)]
    names, shares, _ = zip(*SOURCES.values())
    for part in ("images", "labels"):
        (output / part / "train").mkdir(parents=True)
    every = [*names, *(f"shape {number}" for number in range(SHAPES))]
    (output / "classes.txt").write_text("\n".join(every))
    for number in range(count):
        images = sets[rng.choice(len(sets), p=shares)]
        pixels, labels = images[rng.integers(len(images))]
        size = np.minimum(pixels.shape[1::-1], SIDE)
        x, y = rng.integers(pixels.shape[1::-1] - size + 1).tolist()
        image = pixels[y : y + size[1], x : x + size[0]].astype(float)
        labels = labels.shift(-x, -y)
        labels = add_shapes(image, labels[labels.share_inside(*size) > 0.5], shapes, rng)
        soft = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.2, 0.7))
        path = output / "images" / "train" / f"{number}.jpg"
        Image.fromarray(soft.round().astype(np.uint8)).save(path, quality=int(rng.integers(75, 96)))
        labels = labels.clip(*size).scale(*1 / size)
        rows = np.column_stack([labels.classes, labels.centres, labels.sides])
        np.savetxt(output / "labels" / "train" / f"{number}.txt", rows, "%g")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a new folder")
    parser.add_argument("--images", type=int, default=8000)
    arguments = parser.parse_args()
    main(arguments.output, arguments.images)
