"""NDDM's training scheduler: α, the weight of the Wasserstein term. Equations 35 to 37."""

import math

from detectron2.utils.events import get_event_storage


class Curriculum:
    """Moves α from `start` to `end`. It reads the trainer's step, so it is right after a resume.

    Args:
        shape: "root", "linear" or "exponential". The first two interpolate the squares of `start`
            and `end`, as the paper prints them, and only "root" takes the root again.
        max_iter: The length of the run.
        epochs: T. α changes once per epoch, or at every step if this is None.
    """

    def __init__(
        self,
        max_iter: int | None,
        epochs: int | None = None,
        shape: str = "root",
        start: float = 0.3,
        end: float = 0.85,
    ):
        if shape not in ("root", "linear", "exponential"):
            raise ValueError(f"the shape {shape!r} is not root, linear or exponential")
        if not (0 <= start <= 1 and 0 <= end <= 1):
            raise ValueError("start and end must lie from 0 to 1")
        if shape == "exponential" and not start * end:
            raise ValueError("an exponential curriculum can't start or end at 0")
        self.max_iter = max_iter
        self.epochs = epochs
        self.shape = shape
        self.start = start
        self.end = end

    def __call__(self) -> float:
        storage = get_event_storage()
        alpha = self.at(storage.iter)
        storage.put_scalar("rpn/alpha", alpha, smoothing_hint=False)
        return alpha

    def at(self, step: int) -> float:
        if not self.max_iter:
            raise ValueError("the curriculum needs max_iter to train")
        stages = self.epochs or self.max_iter
        done = min(step * stages // self.max_iter / max(stages - 1, 1), 1)
        if self.shape == "exponential":
            return self.start * (self.end / self.start) ** done
        squared = self.start**2 + (self.end**2 - self.start**2) * done
        return math.sqrt(max(squared, 0)) if self.shape == "root" else squared
