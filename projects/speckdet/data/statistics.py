"""What a model has to remember of its training imagery."""

import math
from collections.abc import Sequence

import numpy as np

from speckdet.data.dataset import Sample
from speckdet.errors import SpeckDetError
from speckdet.imagery.scaling import Scaling, grid_values, valid_values
from speckdet.imagery.scene import Window


def learn_scaling(samples: Sequence[Sample], bands: list[int] | None = None) -> Scaling:
    fewest = min((sample.scene for sample in samples), key=lambda scene: len(scene.bands))
    if bands is not None and not (bands and 1 <= min(bands) <= max(bands) <= fewest.count):
        raise SpeckDetError(
            f"{fewest.name} has {fewest.count} band(s), so bands {bands} can't be read. "
            "Number them from 1."
        )
    plain = Scaling(max(len(sample.scene.bands) for sample in samples), bands)
    if samples[0].scene.dtype == "uint8":
        return plain
    ground, objects = _sample_values(samples, plain)
    low, high = np.percentile(ground, [0.5, 99.5], axis=0)
    # Objects are too few to move a scene's percentiles, and are often its brightest pixels.
    if len(objects):
        high = np.maximum(high, np.percentile(objects, 90, axis=0))
    high = np.where(high > low, high, low + 1)
    return Scaling(plain.source_bands, bands, low.tolist(), high.tolist())


def common_resolution(samples: Sequence[Sample]) -> float | None:
    known = [sample.scene.resolution for sample in samples if sample.scene.resolution]
    if len(known) < len(samples):
        return None
    low, middle, high = np.percentile(known, [5, 50, 95])
    # A model that saw many resolutions has none to resample to.
    return float(middle) if high <= 2 * low else None


def _sample_values(samples: Sequence[Sample], scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """(N, bands) values from all over the images, and (M, bands) from the centres of objects."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(samples))[:100]
    repeats = -(-200 // len(chosen))
    ground, objects = [], []
    for index in chosen:
        with samples[index].scene as scene:
            bands = scaling.select(scene)
            ground.append(grid_values(scene, bands, math.isqrt(repeats) + 1))
            points = rng.permutation(samples[index].labels.objects.centres)[: 2 * repeats]
            for x, y in points.astype(int).tolist():
                objects.append(valid_values(scene.read(Window(x, y, 1, 1), bands)))
    values = np.concatenate(ground + objects)
    if not len(values):
        raise SpeckDetError(f"{samples[0].path.parent}: the training images hold only nodata.")
    return values, np.concatenate([values[:0], *objects])
