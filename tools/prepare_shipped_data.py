#!/usr/bin/env python
"""Make the training sets of `cars`, `wind-turbines` and `urban-trees` from the public ones.

The first two get other sets' images as ground with no objects, each in the split that it came from.
"""

import argparse
import json
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from speckdet.data.dataset import Sample
from speckdet.data.opening import open_dataset
from speckdet.structures.labels import Labels

#: The aerial cars' three sequences, by the start of their frames' names and their length.
SEQUENCES = {"crossing": ("MOS", 5), "avenue": ("MOS", 6), "street": ("Munich", 20)}
HELD_TOWNS = ("chico", "santa_monica")


def write_image(sample: Sample, objects: Labels, folder: Path, split: str) -> None:
    """As RGB, with DOTA labels of one class, which is named for the folder."""
    name = f"{sample.path.stem}.png"
    kind = "car" if "cars" in folder.name else "wind turbine"
    for part in ("images", "labelTxt"):
        (folder / part / split).mkdir(parents=True, exist_ok=True)
    Image.fromarray(sample.scene.read().pixels[..., :3]).save(
        folder / "images" / split / name, compress_level=1
    )
    sample.scene.close()
    rows = zip(objects.corners.reshape(-1, 8).tolist(), objects.ignored)
    lines = [f"{' '.join(f'{v:g}' for v in xy)} {kind} {ignored:d}\n" for xy, ignored in rows]
    (folder / "labelTxt" / split / name).with_suffix(".txt").write_text("".join(lines))


def write_ground(sources: Iterable[str], folder: Path, most: int) -> None:
    for dataset in map(open_dataset, sources):
        for split in dataset.splits:
            samples = dataset.split(split)
            for sample in samples[:: -(-len(samples) // most)]:
                write_image(sample, Labels(), folder, split)


def cars(output: Path) -> None:
    """One set to score on each sequence, and one with all three. Its one bus is ignored."""
    dataset = open_dataset("aerial-cars")
    write_ground(["urban-trees", "wind-turbines", "airport-tiny"], output / "cars-all", 100)
    for name in SEQUENCES:
        shutil.copytree(output / "cars-all", output / f"cars-{name}")
    for sample in dataset.split("train"):
        is_bus = sample.labels.classes == dataset.classes.index("bus")
        objects = sample.labels.with_fields(ignored=is_bus)
        stem = sample.path.stem
        write_image(sample, objects, output / "cars-all", "train")
        for name, (start, length) in SEQUENCES.items():
            is_held = stem.startswith(start) and len(stem) == length
            write_image(sample, objects, output / f"cars-{name}", "test" if is_held else "train")


def turbines(output: Path) -> None:
    """An eighth of the training images are for validation."""
    dataset = open_dataset("wind-turbines")
    folder = output / "turbines-and-ground"
    write_ground(["urban-trees", "airport"], folder, 130)
    for split in ("train", "test"):
        samples = dataset.split(split)
        held = np.random.default_rng(0).random(len(samples)) < (split == "train") / 8
        for sample, is_held in zip(samples, held):
            write_image(sample, sample.truth, folder, "val" if is_held else split)


def trees(output: Path) -> None:
    """One set with a name for the class, and one to score on each town that is held out.

    The starting weights have seen those towns, so train on the latter from scratch.
    """
    folder = shutil.copytree(open_dataset("urban-trees-all").root, output / "trees-all")
    for path in folder.glob("*/*.geojson"):
        document = json.loads(path.read_bytes())
        for feature in document["features"]:
            feature["properties"] = {"class": "tree"}
        path.write_text(json.dumps(document))
    for town in HELD_TOWNS:
        for path in folder.glob("*/*"):
            is_held = path.name.startswith(town)
            if is_held or path.parent.name != "test":
                split = output / f"trees-{town}" / ("test" if is_held else path.parent.name)
                split.mkdir(parents=True, exist_ok=True)
                (split / path.name).hardlink_to(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a new folder")
    folder = parser.parse_args().output
    for prepare in (cars, turbines, trees):
        prepare(folder)
