"""Which windows to teach next. W is the number of windows to choose from."""

from itertools import cycle, islice

import cv2
import numpy as np

#: How many are chosen at once. The next round chooses anew long before they are used up.
QUEUE_LENGTH = 40
#: The rows of `worth_per_click` take turns in this order.
_TURNS = (0, 1, 0)
#: Ground on which the model sees nothing teaches this much, where an even chance teaches 1.
_EMPTY = 0.02


def worth_per_click(rows: np.ndarray, chances: np.ndarray, window_count: int) -> np.ndarray:
    """(2, W) from each candidate's window, and the chance that it is real.

    Doubt teaches. Each mistake takes a click, and so does the window itself. The first row is for
    doubt among sure objects, where the misses are, and where right proposals are labels for free.
    The second is for doubt anywhere, which mostly finds what the model mistakes for objects.
    """
    doubt = np.bincount(rows, 4 * chances * (1 - chances), window_count) + _EMPTY
    sure = np.bincount(rows, chances**2, window_count)
    clicks = 1 + np.bincount(rows, np.minimum(chances, 1 - chances), window_count)
    return np.stack([doubt * (0.5 + sure), doubt]) / clicks


def look_of(pixels: np.ndarray) -> np.ndarray:
    """A few numbers for a window's colour, contrast and grain, from (H, W, channels) pixels."""
    values = pixels.astype(np.float32)
    grey = values.mean(axis=2)
    colour = values.mean(axis=(0, 1)) - grey.mean()
    grain = abs(cv2.Laplacian(grey, cv2.CV_32F)).mean()
    return np.array([*colour[1:], grey.mean(), np.log1p(grey.std()), np.log1p(grain)])


def choose(
    worth: np.ndarray, looks: np.ndarray, known_looks: np.ndarray, rng: np.random.Generator
) -> list[int]:
    """Rows among the windows, in the order in which to show them. A window is the likelier the
    more it is worth, and the less it looks like any that is known or chosen already.
    """
    spread = looks.std(axis=0) + 1e-6

    def unlikeness(look: np.ndarray) -> np.ndarray:
        return (((looks - look) / spread) ** 2).sum(axis=1) + 1e-3

    nearest = np.full(len(looks), 2.0 * looks.shape[1] + 1)  # Any less alike are just as new.
    for look in known_looks:
        nearest = np.minimum(nearest, unlikeness(look))
    chosen = []
    for turn in islice(cycle(_TURNS), min(QUEUE_LENGTH, len(looks))):
        chances = worth[turn] ** 3 * np.sqrt(nearest)
        row = int(rng.choice(len(looks), p=chances / chances.sum()))
        chosen.append(row)
        nearest = np.minimum(nearest, unlikeness(looks[row]))
        nearest[row] = 0
    return chosen
