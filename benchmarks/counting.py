"""How right a review's total and its interval are, with the true labels in place of the person.

    python benchmarks/counting.py RUN [--repeats 500] [--sets NAME...] [--most N]

RUN is a model for `hit-uav-tiny`. The other sets use shipped models, on images that those have
not learned from.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mosaic import write_mosaic

from speckdet import Review
from speckdet.data.opening import open_dataset
from speckdet.structures.labels import Labels

SIZES = (30, 60)
#: The impatient person stops at this half-width, as a share of the total.
STOP_AT = 0.15
#: Past the last of SIZES, they look at the interval only after every so many windows.
LOOK_EVERY = 5
MOSAIC_SIDE = 6000
#: For each set: how the good model is run, and how one that is far off is.
SETS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "urban-trees": ({}, {"zoom": 1.5}),
    "airport-tiny": ({"zoom": 2}, {"zoom": 1}),
    "hit-uav-tiny": ({}, {"zoom": 0.6}),
    "mosaic": ({"zoom": 2}, {"zoom": 0.7}),
}
#: Saving a window waits for the disk, and memory has none.
SCRATCH = "/dev/shm" if Path("/dev/shm").is_dir() else None


class Subject(NamedTuple):
    model: str
    images: list[Path]
    labels: list[Labels]


class Answer(NamedTuple):
    geometry: np.ndarray
    names: list[str]


def subject_of(name: str, run: str, folder: Path) -> Subject:
    """`airplanes` has learned from all of `airport-tiny` but its validation split."""
    if name == "mosaic":
        labels = write_mosaic(folder / "mosaic.tif", MOSAIC_SIDE, sparse=True, split="val")
        return Subject("airplanes", [folder / "mosaic.tif"], [labels])
    model = {"urban-trees": "urban-trees", "airport-tiny": "airplanes"}.get(name, run)
    samples = open_dataset(name).split("val" if name == "airport-tiny" else "test")
    return Subject(model, [s.path for s in samples], [s.labels.objects for s in samples])


def true_answers(review: Review, labels: list[Labels]) -> list[Answer]:
    """For each window. These scenes have no nodata, so all of their windows count."""
    answers = []
    for number in range(review.estimate()["visits"][0]["all_windows"]):
        window = review.window(number)
        scene = review.scenes[window.scene]
        objects = labels[window.scene]
        centres = np.minimum(objects.centres, [scene.width - 1e-3, scene.height - 1e-3])
        inside = objects[((centres >= window.bounds[:2]) & (centres < window.bounds[2:])).all(1)]
        answers.append(Answer(inside.geometry, [review.classes[k] for k in inside.classes]))
    assert sum(len(answer.names) for answer in answers) == sum(map(len, labels))
    return answers


def one_review(review: Review, answers: list[Answer], most: int) -> list[list[list[float]]]:
    """At each of SIZES, and where the impatient person stops or has done the `most` windows:
    the total, low, high and windows of each class, and last of all classes.
    """
    at_sizes = []
    at_stop = None
    done = 0
    while done < max(SIZES) or not at_stop:
        window = review.next("count")
        assert window is not None
        review.submit(window, *answers[window.id])
        done += 1
        looks = 20 <= done <= max(SIZES) or (done > max(SIZES) and done % LOOK_EVERY == 0)
        if done not in SIZES and (at_stop or not (looks or done == most)):
            continue
        result = review.estimate()
        figures = [*result["estimates"].values(), result["all"]]
        rows = [[figure[key] for key in ("total", "low", "high", "windows")] for figure in figures]
        if done in SIZES:
            at_sizes.append(rows)
        if not at_stop and (result["all"]["precision"] < STOP_AT or done == most):
            at_stop = rows
    return [*at_sizes, at_stop]


def measure(
    review: Review, labels: list[Labels], repeats: int, most: int | None
) -> list[list[str]]:
    """A row for all classes, and one for each if there are several."""
    answers = true_answers(review, labels)
    results = []
    for seed in range(repeats):
        copy = review.fresh_copy(review.folder.with_name("copy"), seed)
        results.append(one_review(copy, answers, min(most or len(answers), len(answers))))
        shutil.rmtree(copy.folder)
    by_class = [[answer.names.count(name) for name in review.classes] for answer in answers]
    counts = np.column_stack([by_class, np.sum(by_class, axis=1)])
    start = review.estimate()
    figures = [*start["estimates"].items(), ("all", start["all"])]
    columns = [-1, *range(len(review.classes))] if len(review.classes) > 1 else [-1]
    return [
        [figures[k][0], *_cells(np.array(results)[:, :, k], counts[:, k], figures[k][1]["model"])]
        for k in columns
    ]


def _cells(results: np.ndarray, counts: np.ndarray, model: int) -> list[str]:
    """`results` are (repeats, moments, 4), and `counts` the true ones of all windows."""
    truth = counts.sum()
    totals, lows, highs, windows = results.T
    errors = totals / truth - 1
    covered = ((lows <= truth) & (truth <= highs)).mean(axis=1)
    standard_errors = errors.std(axis=1, ddof=1) / np.sqrt(len(results))
    error = np.sqrt((errors[1] ** 2).mean())
    # That of a simple random sample is known exactly.
    no_model = counts.std(ddof=1) / counts.mean() * np.sqrt(1 / SIZES[1] - 1 / len(counts))
    below = (totals[1] - lows[1]).mean() / truth / error
    above = (highs[1] - totals[1]).mean() / truth / error
    return [
        f"{truth:,}",
        f"{model / truth - 1:+.0%}",
        f"{covered[0]:.1%}, {covered[1]:.1%}",
        ", ".join(f"{errors[k].mean():+.1%} ± {standard_errors[k]:.1%}" for k in (0, 1)),
        f"{covered[2]:.1%}, {np.median(windows[2]):.0f}",
        f"{error:.1%}",
        f"{no_model:.1%}",
        f"{below:.2f}, {above:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--most", type=int, help="stop at so many windows; by default no limit")
    args = parser.parse_args()
    if args.most is not None and args.most < 20:
        parser.error("--most has to be at least 20, since there is no interval before.")
    header = [
        *["Set", "Options", "Class", "Objects", "The model alone", "Coverage at 30, 60"],
        *["Bias at 30, 60", "Stopping: coverage, median windows", "Error at 60", "With no model"],
        "Reach below, above, in errors",
    ]
    print("|", " | ".join(header), "|")
    print("| --- " * len(header) + "|")
    for name in args.sets:
        with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
            model, images, labels = subject_of(name, args.run, Path(scratch))
            for options in SETS[name]:
                review = Review(
                    Path(scratch, "review"), images, model=model, visits="one", **options
                )
                settings = ", ".join(f"{key} {value}" for key, value in options.items())
                for row in measure(review, labels, args.repeats, args.most):
                    print("|", " | ".join([name, settings, *row]), "|", flush=True)


if __name__ == "__main__":
    main()
