"""How long a person waits for new models in Teach, on the 100-megapixel mosaic.

The trainer runs in its own process, as it does for the page. The true labels correct a window every
few seconds.
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from mosaic import write_mosaic

from speckdet import Review
from speckdet.review.window import ReviewWindow
from speckdet.structures.labels import Labels

SECONDS_PER_WINDOW = 4
#: The page starts the trainer when it opens. Finding and marking the first examples takes longer.
SECONDS_FOR_EXAMPLES = 10
ROUNDS = 4


def correct(review: Review, window: ReviewWindow, truth: Labels) -> None:
    inside = ((truth.centres >= window.bounds[:2]) & (truth.centres < window.bounds[2:])).all(1)
    review.submit(window, truth[inside].geometry)


def wait_for_round(review: Review, number: int, seconds: float) -> bool:
    end = time.monotonic() + seconds
    while review.teaching().rounds < number and time.monotonic() < end:
        time.sleep(0.1)
    return review.teaching().rounds >= number


def measure(review: Review, truth: Labels) -> None:
    review.coach.aim_for("teach")
    time.sleep(SECONDS_FOR_EXAMPLES)
    for x, y in np.random.default_rng(0).choice(truth.centres, 3):
        correct(review, review.window_at(0, x, y), truth)
    began = time.monotonic()
    assert wait_for_round(review, 1, 120), review.coach.activity.error
    window = review.next("teach")
    moments = [time.monotonic()]
    print(f"The first proposals came after {moments[0] - began:.1f} s.")
    while window and len(moments) < ROUNDS:
        correct(review, window, truth)
        window = review.next("teach")
        if wait_for_round(review, len(moments) + 1, SECONDS_PER_WINDOW):
            moments.append(time.monotonic())
    gaps = ", ".join(f"{later - earlier:.1f}" for earlier, later in pairwise(moments))
    print(f"New models came after {gaps} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        scene = Path(scratch, "mosaic.tif")
        labels = write_mosaic(scene, 10_000)
        with Review(Path(scratch, "review"), scene, classes=["airplane"], seed=0) as opened:
            measure(opened, labels)
