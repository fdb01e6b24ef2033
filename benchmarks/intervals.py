"""Do the 95 % intervals of random subsets cover the whole set's scores, and how wide are they?

The model runs once over every split, and subsets of the images are then scored. For each figure it
prints the share of subsets that are covered, and the intervals' mean width over the width that is
needed: that of the narrowest interval of one width, around each subset's score, that covers 90 %.
In the rows "as one scene", a subset's images are laid side by side and scored as one image.

    python benchmarks/intervals.py airplanes airport-tiny --zoom 1
    python benchmarks/intervals.py urban-trees urban-trees
"""

import argparse
import math
from collections.abc import Sequence
from itertools import chain
from typing import TypeVar

import numpy as np

from speckdet import Detector
from speckdet.data.opening import open_dataset
from speckdet.evaluation.counting import count_figures
from speckdet.evaluation.evaluate import run_and_score, thresholds_for
from speckdet.evaluation.intervals import Outcomes, intervals
from speckdet.evaluation.verdicts import Verdicts
from speckdet.inference.options import Options
from speckdet.structures.shapes import Shapes

FIGURES = ("precision", "recall", "F1", "count_error")
S = TypeVar("S", bound=Shapes)


def chosen(shapes: S, places: np.ndarray, side: int | None) -> S:
    """Those of the images whose place is not -1. With `side`, in rows on one scene."""
    shapes = shapes[places[shapes.fields["image"]] >= 0]
    images = places[shapes.fields["image"]]
    if side is None:
        return shapes.with_fields(image=images)
    corners = np.column_stack(divmod(images, math.ceil(math.sqrt(places.max() + 1)))) * side
    return shapes.centred_on(shapes.centres + corners).with_fields(image=np.zeros_like(images))


def subset_tally(
    verdicts: Verdicts, thresholds: Sequence[float], places: np.ndarray, side: int | None
) -> np.ndarray:
    subset = Verdicts(chosen(verdicts.found, places, side), chosen(verdicts.objects, places, side))
    areas = [1.0] * (places.max() + 1 if side is None else 1)
    return Outcomes.of(subset, thresholds, areas).tally()


def coverage(tallies: Sequence[np.ndarray], whole: dict[str, float]) -> str:
    """A subset in which a figure is undefined counts as not covered."""
    scores = [count_figures(*tally.sum(axis=0)) for tally in tallies]
    ends = [intervals(tally) for tally in tallies]
    cells = []
    for figure in FIGURES:
        low, high = np.array([row[figure] or [np.nan] * 2 for row in ends]).T
        errors = abs(np.array([row[figure] for row in scores], float) - whole[figure])
        covered = np.mean((low <= whole[figure]) & (whole[figure] <= high))
        width = np.nanmean(high - low) / (2 * np.nanquantile(errors, 0.9))
        cells.append(f"{100 * covered:.1f} %, {width:.2f}")
    return " | ".join(cells)


def print_coverage(
    verdicts: Verdicts, thresholds: Sequence[float], images: int, side: int, subsets: int, seed: int
) -> None:
    verdicts = verdicts._replace(found=verdicts.found.above(thresholds))
    everything = subset_tally(verdicts, thresholds, np.arange(images), None)
    whole = count_figures(*everything.sum(axis=0))
    print(f"{images} images:", ", ".join(f"{figure} {whole[figure]:.1f}" for figure in FIGURES))
    print("| Images |", " | ".join(FIGURES), "|")
    rng = np.random.default_rng(seed)
    for size, scene_side in [(5, None), (20, None), (50, None), (20, side), (50, side)]:
        orders = (rng.permutation(images) for _ in range(subsets))
        tallies = [
            subset_tally(verdicts, thresholds, np.where(order < size, order, -1), scene_side)
            for order in orders
        ]
        name = f"{size} as one scene" if scene_side else size
        print(f"| {name} | {coverage(tallies, whole)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--zoom", type=float)
    parser.add_argument("--threshold", type=float)
    parser.add_argument("--subsets", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    detector = Detector.load(args.model)
    dataset = open_dataset(args.data)
    samples = list(chain.from_iterable(dataset.splits.values()))
    options = Options(zoom=args.zoom, threshold=args.threshold)
    print_coverage(
        run_and_score(detector, samples, dataset.classes, options=options).verdicts,
        thresholds_for(detector, dataset.classes, args.threshold),
        len(samples),
        max(max(sample.scene.width, sample.scene.height) for sample in samples),
        args.subsets,
        args.seed,
    )
