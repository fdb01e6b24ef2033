"""Hold what the label files say against the images: repair what is safe, and report everything."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import shapely

from speckdet.data.checks.percentages import doubt_about_unit
from speckdet.data.checks.shape_choice import choose_shape
from speckdet.data.classes import Classes
from speckdet.data.dataset import Dataset, Sample
from speckdet.data.formats.label_file import LabelFile
from speckdet.data.options import LabelOptions
from speckdet.data.pairing.record import Record
from speckdet.data.problems import Problems
from speckdet.data.splits.near_copies import thumbnail, thumbnail_strip
from speckdet.errors import SpeckDetError
from speckdet.imagery.scene import Scene
from speckdet.progress import track
from speckdet.structures.kinds import MATCH_DISTANCE
from speckdet.structures.labels import Labels
from speckdet.words import counted

SPLIT_ORDER = ("train", "val", "trainval", "test")


class Scenes(Protocol):
    root: Path

    def scene(self, image: Path) -> Scene: ...


def check(
    records: dict[str, list[Record]],
    files: Sequence[LabelFile],
    index: Scenes,
    format: str,
    problems: Problems,
    options: LabelOptions,
) -> Dataset:
    everything = [record for members in records.values() for record in members]
    classes = Classes.of(files, [record.entry for record in everything])
    _check_class_names(classes, files, index.root, problems)
    shape = choose_shape([(r.source, r.entry) for r in everything], options, problems)
    distance = options.match_distance or MATCH_DISTANCE
    paths = list(dict.fromkeys(record.image for record in everything))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(partial(_digest, index), paths)
        digests = dict(zip(paths, track(results, "Checking images", len(paths)), strict=True))

    splits: dict[str, list[Sample]] = {}
    for split in sorted(records, key=SPLIT_ORDER.index):
        splits[split] = []
        for position, record in enumerate(records[split], start=1):
            digest = digests[record.image]
            if isinstance(digest, SpeckDetError):
                problems.report("bad-image", record.image, str(digest), split=split)
                continue
            scene = index.scene(record.image)
            _check_size(record, scene, split, problems)
            aspect = scene.aspect if shape == "oriented" and record.is_on_ground else 1
            truth = classes.labels(record.entry, shape, scene.width, scene.height, aspect)
            labels = _repair(truth, record, scene, split, problems)
            _check_doubles(labels, record, split, problems)
            image_id = position if record.entry.id is None else record.entry.id
            sample = Sample(
                scene, image_id, digest[0], labels, truth, digest[1], match_distance=distance
            )
            splits[split].append(_bounded(sample, record, split, problems))
        _check_box_convention(splits[split], split, index.root, problems)
    if doubt := doubt_about_unit(files, [s for samples in splits.values() for s in samples]):
        problems.report("box-convention", files[0].path, doubt)
    _check_imagery(splits, problems)
    _check_rival_labels(splits, problems)
    category_ids = {split: _category_ids(records[split], classes) for split in splits}
    return Dataset(index.root, format, classes.names, splits, category_ids, problems, shape=shape)


def _bounded(sample: Sample, record: Record, split: str, problems: Problems) -> Sample:
    objects = sample.labels.objects
    if record.is_on_ground and len(objects) > 2:
        # People draw the outline of what they have labelled, and call it anything.
        largest = objects.areas.argmax()
        inside = len(objects.centred_in(shapely.Polygon(objects.corners[largest]))) - 1
        if (
            2 * inside >= len(objects)
            and objects.sides[largest].min() > 128
            and objects.areas[largest] > 30 * np.median(objects.areas)
        ):
            message = (
                f"a shape on {sample.path.name} holds {inside} others, so it looks like the area "
                "that was labelled. Pass that with --aoi, or name its file or layer aoi."
            )
            problems.report("area-as-object", record.source, message, split=split)
    if record.area is None:
        _check_spread(sample, record, split, problems)
        return sample
    bounded = sample.within(record.area)
    if lost := len(sample.truth) - len(bounded.truth):
        message = (
            f"{counted(lost, 'object')} on {sample.path.name} left out for lying outside the "
            "area of interest."
        )
        problems.report("outside-area", record.source, message, "", split, "repaired")
    return bounded


def _check_spread(sample: Sample, record: Record, split: str, problems: Problems) -> None:
    objects = sample.labels.objects
    scene = sample.scene
    is_tile = max(scene.width, scene.height) <= 256  # People label those whole.
    if record.is_on_ground and len(objects) >= 30 and not is_tile:
        share = np.ptp(objects.corners, axis=(0, 1)).prod() / (scene.width * scene.height)
        if share < 0.6:
            message = (
                f"its labels span only {share:.0%} of it. If the rest has objects too, they "
                "will be learned as background: draw the part that you labelled, and pass it with "
                "--aoi."
            )
            problems.report("partly-labelled", sample.path, message, "", split, "warning")


def _check_doubles(labels: Labels, record: Record, split: str, problems: Problems) -> None:
    """They come of pasting detections over labels. Which of the two is better, we can't know."""
    if not record.is_on_ground:
        return
    objects = labels.objects.sized(8)
    first, second, iou = objects.overlaps(objects)
    doubled = second[
        (first < second) & (iou > 0.65) & (objects.classes[first] == objects.classes[second])
    ]
    if len(doubled):
        x, y = objects.centres[doubled[0]]
        message = (
            f"{counted(len(set(doubled)), 'object')} on {record.image.name} may be labelled twice, "
            f"such as the one at pixel {x:.0f}, {y:.0f}. Delete one shape of each pair."
        )
        problems.report("labelled-twice", record.source, message, "", split, "warning")


def _check_class_names(
    classes: Classes, files: Sequence[LabelFile], root: Path, problems: Problems
) -> None:
    if any(file.numbered_classes for file in files):
        message = "the classes have no names, so they go by number. Name them in classes.txt."
        problems.report("unnamed-classes", root, message, severity="warning")
    for name, number in classes.numbers.items():
        if name != classes.names[number]:
            message = f'class "{name}" is read as "{classes.names[number]}".'
            problems.report("class-spelling", root, message, severity="repaired")


def _category_ids(records: Sequence[Record], classes: Classes) -> list[int | str]:
    """The id that a split's own file gives each class, or else one that it doesn't use."""
    pairs = next((record.file.category_ids for record in records if record.file), [])
    ids = {classes.numbers[name]: id_ for id_, name in pairs if name in classes.numbers}
    unused = max((id_ for id_ in ids.values() if isinstance(id_, int)), default=0) + 1
    return [ids.get(number, unused + number) for number in range(len(classes.names))]


def _digest(index: Scenes, image: Path) -> tuple[str, np.ndarray] | SpeckDetError:
    """Decodes every pixel, so that a damaged file is found now and not in the third hour."""
    try:
        return _digest_and_thumbnail(index.scene(image))
    except SpeckDetError as error:
        return error


def unlabelled_sample(scene: Scene) -> Sample:
    digest, small = _digest_and_thumbnail(scene)
    return Sample(scene, scene.name, digest, Labels(), Labels(), small)


def _digest_and_thumbnail(scene: Scene) -> tuple[str, np.ndarray]:
    with scene:
        digest = hashlib.sha256(f"{scene.width} {scene.height}".encode())
        strips = []
        for strip in map(scene.read, scene.windows()):
            digest.update(np.ascontiguousarray(strip.pixels).data)
            strips.append(thumbnail_strip(strip))
        return digest.hexdigest(), thumbnail(strips)


def _check_size(record: Record, scene: Scene, split: str, problems: Problems) -> None:
    size = record.entry.size
    if size is None or size == (scene.width, scene.height):
        return
    remedy = "Use the image that was labelled, or rescale the boxes and correct the size."
    if size == (scene.height, scene.width):
        remedy = (
            "If it has an EXIF rotation, which is always applied, it was labelled without it: "
            "remove the tag from the image."
        )
    message = (
        f"it gives {record.image.name} as {size[0]:g} x {size[1]:g} px, but the "
        f"image is {scene.width} x {scene.height}. {remedy}"
    )
    problems.report("size-mismatch", record.source, message, split=split)


def _repair(truth: Labels, record: Record, scene: Scene, split: str, problems: Problems) -> Labels:
    clipped = truth.clip(scene.width, scene.height)
    empty = (truth.areas == 0) & (truth.kind != "point")
    outside = ~empty & (truth.share_inside(scene.width, scene.height) == 0)
    repeated = truth.with_fields(stated_areas=truth.areas).repeats()
    overhanging = (abs(clipped.corners - truth.corners) > 0.01).any(axis=(1, 2))
    kept = ~(empty | outside | repeated)
    written = np.array([row.area for row in record.entry.annotations])
    for kind, chosen, message in (
        (
            "odd-area",
            ~np.isnan(written) & (written != truth.stated_areas) & (truth.kind == "box"),
            "its area can't be the object's, so its box's is used.",
        ),
        ("zero-size", empty, "left out of training: its width or height is zero or less."),
        ("outside", outside, "left out of training: it lies outside its image."),
        ("duplicate-box", repeated & ~empty & ~outside, "left out of training: it is a repeat."),
        ("overhang", kept & overhanging, "clipped to its image."),
    ):
        for row in np.flatnonzero(chosen):
            problems.report(
                kind, record.source, message, record.entry.annotations[row].where, split, "repaired"
            )
    return clipped[kept]


def _check_box_convention(
    samples: list[Sample], split: str, root: Path, problems: Problems
) -> None:
    """A few odd boxes are slips. Many mean that the file's numbers are not what its format says."""
    total = sum(len(sample.truth) for sample in samples)
    lost = fractional = image_sized = 0
    for sample in samples:
        truth = sample.truth
        scene = sample.scene
        is_point = (truth.sides == 0).all(axis=1) & (truth.kind != "point")  # Reported as such.
        lost += int((truth.share_inside(scene.width, scene.height)[~is_point] <= 0.5).sum())
        fractional += int((truth.corners <= 2).all(axis=(1, 2)).sum())
        is_image_sized = (abs(truth.sides - (scene.width, scene.height)) < 0.01).all(axis=1)
        image_sized += int((is_image_sized & truth.boxes[:, :2].any(axis=1)).sum())
    for count, cause in (
        (image_sized, "have their image's size. Call those columns image_width and image_height"),
        (lost, "are empty or mostly outside their image. Convert any corners to sizes"),
        (fractional, "lie within 2 px of the origin. Convert any fractions to pixels"),
    ):
        if count > max(total / 3, 5) or 0 < count == total:
            message = f"{count} of the {total} shapes in {split} {cause}."
            problems.report("box-convention", root, message, split=split)
            return


def _check_imagery(splits: dict[str, list[Sample]], problems: Problems) -> None:
    def kind(scene: Scene) -> str:
        if scene.dtype == "uint8" and len(scene.bands) in (1, 3):
            return "8-bit grey or colour"
        return f"{counted(len(scene.bands), 'band')} of {scene.dtype.replace('float64', 'float32')}"

    kinds = Counter(kind(sample.scene) for samples in splits.values() for sample in samples)
    if len(kinds) < 2:
        return
    usual = kinds.most_common(1)[0][0]
    for split, samples in splits.items():
        for sample in samples:
            if kind(sample.scene) != usual:
                message = f"it is {kind(sample.scene)}, but most are {usual}. Convert it to match."
                problems.report("mixed-imagery", sample.path, message, split=split)


def _check_rival_labels(splits: dict[str, list[Sample]], problems: Problems) -> None:
    """Two entries that give one file different boxes can't both mean that file."""
    seen: dict[Path, tuple[str, list]] = {}
    for split, samples in splits.items():
        if split == "trainval":
            continue
        for sample in samples:
            boxes = sorted(sample.truth.corners.tolist())
            first_split, first_boxes = seen.setdefault(sample.path, (split, boxes))
            if boxes != first_boxes:
                message = (
                    f"it is listed in {first_split} and again in {split}, with other boxes. If two "
                    "images have this name, add the missing one; else merge the entries."
                )
                problems.report("rival-labels", sample.path, message, split=split)
