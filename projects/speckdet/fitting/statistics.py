"""What a model has to remember of its training imagery."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from speckdet.data.dataset import Sample, sample_views
from speckdet.errors import SpeckDetError
from speckdet.imagery.io.tags import REFLECTANCE, unit_name
from speckdet.imagery.radiometry.band_choice import scene_band_names
from speckdet.imagery.radiometry.bands import SENTINEL2, band_name, common_names
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.radiometry.values import UnsettledValuesError, grid_values, valid_values
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Encoding, Scene, Window
from speckdet.imagery.view import RESOLUTION_TOLERANCE, InputSpec, View, resolution_of, view_of
from speckdet.words import counted

#: So many images are looked at.
_SAMPLE = 100


def learn_input_spec(
    samples: Sequence[Sample],
    options: ReadOptions,
    bands: list[int] | None = None,
    optional_bands: Sequence[str] = (),
) -> tuple[InputSpec, list[View]]:
    """What the model needs of a scene, and each training image as it will see it."""
    scenes = [sample.scene for sample in samples]
    scaling = _with_bands(scenes, options, bands, optional_bands)
    if scenes[0].dtype != "uint8":
        scaling = _with_unit(scaling, scenes, options)
        scaling = replace(scaling, low=[0.0] * scaling.bands_used, high=[1.0] * scaling.bands_used)
    resolution = _common_resolution(scenes, options)
    views = sample_views(samples, InputSpec(scaling, resolution), options)
    if scaling.low:
        scaling = _with_range(scaling, samples, views)
    views = [
        replace(view, scaling=scaling, area=with_whole_objects(s))
        for view, s in zip(views, samples)
    ]
    return InputSpec(scaling, resolution), views


def with_whole_objects(sample: Sample) -> shapely.Geometry | None:
    """An area's edge must not cut the objects that it keeps."""
    if sample.area is None:
        return None
    objects = shapely.polygons(sample.labels.objects.sized(8).corners)
    area = shapely.union_all([sample.area, *objects[~shapely.contains(sample.area, objects)]])
    shapely.prepare(area)
    return area


def _with_bands(
    scenes: Sequence[Scene], options: ReadOptions, bands: list[int] | None, optional: Sequence[str]
) -> Scaling:
    fewest = min(scenes, key=lambda scene: len(scene.bands))
    if bands is not None and not (bands and 1 <= min(bands) <= max(bands) <= fewest.count):
        raise SpeckDetError(
            f"{fewest.name} has {counted(fewest.count, 'band')}, so bands {bands} can't be read. "
            "Number them from 1."
        )
    fullest = max(scenes, key=lambda s: (len(s.bands), sum(bool(s.band(b).name) for b in s.bands)))
    sensor = fullest.sensor or (
        SENTINEL2 if {"B08", "B8A"} & set(options.band_names or ()) else None
    )
    offered = scene_band_names(fullest, options, sensor)
    names = [offered.get(band) for band in bands or fullest.bands]
    if len(set(filter(None, names))) < sum(map(bool, names)):  # Such as several dates of red.
        names = []
    optional = [str(name) for name in common_names([band_name(t) or t for t in optional], sensor)]
    if unknown := [name for name in optional if name not in names]:
        raise SpeckDetError(
            f"data.optional_bands has {unknown[0]}, but {fullest.name} names no such band. Name "
            "its bands with --band-names."
        )
    return Scaling(
        len(fullest.bands), bands, None, None, names if any(names) else None, optional, sensor
    )


def _with_unit(scaling: Scaling, scenes: Sequence[Scene], options: ReadOptions) -> Scaling:
    """The model's numbers are those of the first file that states its own."""
    unit = unit_name(options.unit or "")
    if options.value_scale:
        return replace(scaling, unit=unit, encoding=[1.0, 0.0] if unit else None)
    optical = "red" in (scaling.band_names or ()) or scaling.sensor
    for scene in scenes:
        if encoding := scene.encoding((scaling.bands or scene.bands)[0]):
            unit = (
                unit
                or scene.unit
                or (REFLECTANCE if optical and encoding.scale < 1e-3 else "scaled values")
            )
            return replace(scaling, unit=unit, encoding=list(encoding))
    unit = unit or scenes[0].unit
    if unit == REFLECTANCE or (not unit and scaling.sensor == SENTINEL2):
        guessed = replace(scaling, unit=REFLECTANCE, encoding=[1.0, 0.0])
        if encoding := _usual_encoding(scenes, guessed, options):
            return replace(guessed, encoding=list(encoding))
    return replace(scaling, unit=unit, encoding=[1.0, 0.0]) if unit else scaling


def _usual_encoding(
    scenes: Sequence[Scene], scaling: Scaling, options: ReadOptions
) -> Encoding | None:
    """The one that most scenes settle on. None if any allows none, and so is no reflectance."""
    votes = Counter[Encoding | None]()
    for scene in scenes[:: -(-len(scenes) // _SAMPLE)]:
        try:
            with scene:
                votes[view_of(scene, InputSpec(scaling), options).conversion.inferred] += 1
        except UnsettledValuesError as error:
            if not error.fitting:
                return None
    return next((encoding for encoding, _ in votes.most_common() if encoding), None)


def _with_range(scaling: Scaling, samples: Sequence[Sample], views: Sequence[View]) -> Scaling:
    rng = np.random.default_rng(0)
    whole = [row for row, view in enumerate(views) if all(view.bands)]
    chosen = np.array(whole)[rng.permutation(len(whole))[:_SAMPLE]]
    repeats = -(-200 // len(chosen))
    ground = []
    centres = []
    for index in chosen:
        view = views[index]
        offset, gain = view.conversion[:2]
        with view.scene as scene:
            ground.append(
                (grid_values(scene, view.bands_read, math.isqrt(repeats) + 1) + offset) * gain
            )
            points = rng.permutation(samples[index].labels.objects.centres)[: 2 * repeats]
            for x, y in points.astype(int).tolist():
                centres.append(
                    (valid_values(scene.read(Window(x, y, 1, 1), view.bands_read)) + offset) * gain
                )
    values = np.concatenate(ground + centres)
    if not len(values):
        raise SpeckDetError(f"{samples[0].path.parent}: the training images hold only nodata.")
    low, high = np.percentile(values, [0.5, 99.5], axis=0)
    # Objects are too few to move a scene's percentiles, and are often its brightest pixels.
    if len(objects := np.concatenate([values[:0], *centres])):
        high = np.maximum(high, np.percentile(objects, 90, axis=0))
    return replace(scaling, low=low.tolist(), high=np.where(high > low, high, low + 1).tolist())


def _common_resolution(scenes: Sequence[Scene], options: ReadOptions) -> float | None:
    """The median, if every scene has one."""
    known = [metres for scene in scenes if (metres := resolution_of(scene, options))]
    if not (known and options.resample):
        return None
    sizes = np.sqrt(np.prod(known, axis=1))
    if len(known) == len(scenes):
        return float(np.median(sizes))
    if sizes.max() > RESOLUTION_TOLERANCE**2 * sizes.min():
        plain = next(scene for scene in scenes if not scene.resolution)
        raise SpeckDetError(
            f"The images have pixels of {sizes.min():.2g} to {sizes.max():.2g} m, but "
            f"{plain.name} states none. Pass --resolution for it, or data.resample=False to "
            "train on each as it is."
        )
    return None
