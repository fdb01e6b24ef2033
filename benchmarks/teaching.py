"""How good a model gets for a number of clicks, with the true labels in place of the person.

    python benchmarks/teaching.py FOLDER [--sets NAME...] [--seeds N...] [--split test] [--random]

The person teaches on a set's training images, and each round's model is scored on another split.
FOLDER keeps what is done, so the same command goes on where it stopped.
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np

from speckdet import Review
from speckdet.data.dataset import Sample
from speckdet.data.opening import open_dataset
from speckdet.evaluation.evaluate import run_and_score, with_counts
from speckdet.files import write_json
from speckdet.inference.runner import Runner
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.review.window import ReviewWindow
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels

#: With their overrides. The starting weights have seen `urban-trees`.
SETS = {"airport-tiny": [], "urban-trees": ["train.backbone_weights=None"], "irstd-1k": []}
EXAMPLE_WINDOWS = 3
CLICKS_PER_ROUND = 30


class Person:
    """A click adds, removes or adjusts an object, or accepts a window."""

    def __init__(self, review: Review, samples: list[Sample], rng: np.random.Generator):
        self.review = review
        self.samples = samples
        self.rng = rng
        self.clicks = 0

    def show_examples(self) -> None:
        """The window of a random object, in each of a few random images."""
        occupied = [row for row, sample in enumerate(self.samples) if len(sample.labels.objects)]
        for scene in self.rng.choice(occupied, EXAMPLE_WINDOWS, replace=False).tolist():
            x, y = self.rng.choice(self.samples[scene].labels.objects.centres)
            self.correct(self.review.window_at(scene, x, y))

    def correct(self, window: ReviewWindow, most_clicks: float = np.inf) -> bool:
        """A proposal that hits keeps its own shape. False if the clicks would run out."""
        sample = self.samples[window.scene]
        truth = sample.labels.objects
        proposals = window.proposals
        hits, adjusted = pairs(proposals, truth, sample.match_distance)
        is_inside = (
            (truth.centres >= window.bounds[:2]) & (truth.centres < window.bounds[2:])
        ).all(1)
        missed = set(np.flatnonzero(is_inside).tolist()) - {*hits.values(), *adjusted.values()}
        clicks = 1 + len(proposals) - len(hits) + len(missed)
        if self.clicks + clicks > most_clicks:
            return False
        self.clicks += clicks
        kept = proposals[np.array([*hits], int)]
        drawn = truth[np.array([*adjusted.values(), *missed], int)]
        names = [self.review.classes[number] for number in (*kept.classes, *drawn.classes)]
        self.review.submit(window, [*kept.geometry, *drawn.geometry], names)
        return True


def pairs(
    proposals: Detections, truth: Labels, match_distance: float
) -> tuple[dict[int, int], dict[int, int]]:
    """From proposals to objects, nearest first: the hits, as `eval` counts them, and then the
    others that overlap, which one click puts right.
    """
    rows, columns, overlap = proposals.sized(2 * match_distance).overlaps(
        truth.sized(2 * match_distance)
    )
    is_hit = overlap >= 0.5
    if truth.kind == "point":
        apart = np.linalg.norm(proposals.centres[rows] - truth.centres[columns], axis=1)
        is_hit = apart <= match_distance
    is_hit &= proposals.classes[rows] == truth.classes[columns]
    hits: dict[int, int] = {}
    adjusted: dict[int, int] = {}
    for pair in np.lexsort((-overlap, ~is_hit)):
        taken = hits | adjusted
        if rows[pair] not in taken and columns[pair] not in taken.values() and overlap[pair] > 0.1:
            (hits if is_hit[pair] else adjusted)[rows[pair]] = columns[pair]
    return hits, adjusted


def random_lesson(review: Review, rng: np.random.Generator) -> ReviewWindow:
    """In place of the chosen window. Its corrections choose the threshold just the same."""
    with review._session.desk() as desk:
        open_windows = np.setdiff1d(np.arange(len(desk.ground.grid)), list(desk.journal.entries))
        desk.lessons.current = [int(rng.choice(open_windows))]
    return review.next("teach")  # type: ignore[return-value]


class Run:
    """One simulated review. Its folder has each model, and `curve.json` with a row for each."""

    def __init__(self, name: str, seed: int, folder: Path):
        self.name = name
        self.seed = seed
        self.folder = folder
        self.dataset = open_dataset(name)
        path = folder / "curve.json"
        self.curve: list[dict[str, Any]] = json.loads(path.read_text()) if path.exists() else []

    def teach(self, most_clicks: int, at_random: bool) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        samples = self.dataset.split("train")
        began = time.process_time()
        review = self._open()
        person = Person(review, samples, np.random.default_rng(self.seed))
        person.show_examples()
        has_clicks = True
        while review.teaching().behind:
            review.teach()
            self._keep(review, person.clicks, time.process_time() - began)
            until = person.clicks + CLICKS_PER_ROUND
            while has_clicks and person.clicks < until:
                window = random_lesson(review, person.rng) if at_random else review.next("teach")
                has_clicks = window is not None and person.correct(window, most_clicks)
        self._save()

    def finish(self) -> None:
        began = time.process_time() - self.curve[-1]["seconds"]
        review = self._open()
        review.finish()
        self._keep(review, self.curve[-1]["clicks"], time.process_time() - began)
        self._save()

    def score(self, split: str) -> None:
        classes = self.dataset.classes
        for number, row in enumerate(self.curve):
            if split not in row:
                runner = Runner.load(self.folder / f"{number}.safetensors", "cpu")
                evaluation = run_and_score(runner, self.dataset.split(split), classes)
                scores = with_counts(evaluation, runner, classes)
                row[split] = {key: round(scores[key], 1) for key in ("F1", "count_error", "AP")}
                self._save()

    def _open(self) -> Review:
        return Review(
            self.folder / "review",
            [sample.path for sample in self.dataset.split("train")],
            classes=self.dataset.classes,
            shape=self.dataset.shape,
            visits="one",
            seed=self.seed,
            overrides=SETS.get(self.name, []),
        )

    def _keep(self, review: Review, clicks: int, seconds: float) -> None:
        shutil.copy(review.folder / MODEL_NAME, self.folder / f"{len(self.curve)}.safetensors")
        status = review.teaching()
        row = {
            "clicks": clicks,
            "windows": status.windows,
            "objects": sum(status.objects.values()),
            "seconds": round(seconds),
            "finished": status.finished,
            "expected_F1": status.history[-1][1] if status.history else None,
        }
        self.curve.append(row)
        print(self.folder.name, row, flush=True)

    def _save(self) -> None:
        write_json(self.folder / "curve.json", self.curve, indent=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--split", default="test")
    parser.add_argument("--clicks", type=int, default=200)
    parser.add_argument("--random", action="store_true", help="windows in place of chosen ones")
    parser.add_argument("--no-finish", action="store_false", dest="finish")
    args = parser.parse_args()
    windows = "random" if args.random else "chosen"
    rows = []
    for seed in args.seeds:
        for name in args.sets:
            run = Run(name, seed, args.folder / f"{name}-{args.clicks}-{windows}-{seed}")
            if not run.curve:
                run.teach(args.clicks, args.random)
            if args.finish and not run.curve[-1]["finished"]:
                run.finish()
            run.score(args.split)
            rounds = [row for row in run.curve if not row["finished"]]
            last = run.curve[-1]
            cells = [
                f"`{name}`",
                str(seed),
                ", ".join(f"{row['clicks']}: {row[args.split]['F1']:.0f}" for row in rounds),
                f"{last[args.split]['F1']:.1f}",
                f"{last[args.split]['count_error']:+.0f} %",
                f"{last['seconds'] / 60:.1f}",
            ]
            rows.append(f"| {' | '.join(cells)} |")
    print("| Set | Seed | Clicks: F1 after that round | F1 at the end | Count | Minutes |")
    print("| --- " * 6 + "|", *sorted(rows), sep="\n")


if __name__ == "__main__":
    main()
