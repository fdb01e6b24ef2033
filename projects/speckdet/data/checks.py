"""Hold what the label files say against the images: repair what is safe, and report everything."""

import hashlib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from speckdet.data.dataset import Dataset, ImageInfo, Labels, Sample
from speckdet.data.formats.records import Reading, Record
from speckdet.errors import SpeckDetError
from speckdet.imagery.raster import FileRaster
from speckdet.progress import track
from speckdet.structures.shapes import areas, clipped

SPLIT_ORDER = ("train", "val", "trainval", "test")


def check(reading: Reading, root: Path, format: str) -> Dataset:
    classes, index = reading.classes()
    for name, number in index.items():
        if name != classes[number]:
            message = f'class "{name}" is read as "{classes[number]}".'
            reading.report("class-spelling", root, message, severity="repaired")

    paths = list({record.image: None for records in reading.splits.values() for record in records})
    with ThreadPoolExecutor(4) as pool:
        images = dict(
            zip(paths, track(pool.map(_inspect, paths), "Checking images", len(paths)), strict=True)
        )

    splits: dict[str, list[Sample]] = {}
    for split in sorted(reading.splits, key=SPLIT_ORDER.index):
        splits[split] = []
        for position, record in enumerate(reading.splits[split], start=1):
            image = images[record.image]
            if isinstance(image, SpeckDetError):
                reading.report("bad-image", record.image, str(image), split=split)
                continue
            _check_size(record, image, split, reading)
            truth = record.labels(index, image.width, image.height)
            labels = _repair(truth, record, image, split, reading)
            image_id = position if record.image_id is None else record.image_id
            splits[split].append(Sample(record.image, image_id, image, labels, truth))
        _check_box_convention(splits[split], split, root, reading)
    _check_imagery(splits, reading)
    _check_repeats(splits, reading)
    _check_rival_labels(splits, reading)

    category_ids = {}
    for split in splits:
        stated = {index[name]: id_ for id_, name in reading.category_ids.get(split, [])}
        unused = max((id_ for id_ in stated.values() if isinstance(id_, int)), default=0) + 1
        category_ids[split] = [stated.get(n, unused + n) for n in range(len(classes))]
    return Dataset(root, format, classes, splits, category_ids, reading.problems)


def _inspect(path: Path) -> ImageInfo | SpeckDetError:
    """Decode every pixel, so that a damaged file is found now and not in the third hour."""
    try:
        with FileRaster(path) as raster:
            digest = hashlib.sha256(f"{raster.width} {raster.height}".encode())
            for window in raster.windows():
                digest.update(np.ascontiguousarray(raster.read(window).pixels).data)
            size, bands = (raster.width, raster.height), len(raster.bands)
            return ImageInfo(*size, bands, raster.dtype, digest.hexdigest(), raster.resolution)
    except SpeckDetError as error:
        return error


def _check_size(record: Record, image: ImageInfo, split: str, reading: Reading) -> None:
    if record.size in (None, (image.width, image.height)):
        return
    assert record.size is not None
    remedy = "Use the image that was labelled, or rescale the boxes and correct the size."
    if record.size == (image.height, image.width):
        remedy = (
            "If it has an EXIF rotation, which is always applied, it was labelled without it: "
            "remove the tag from the image."
        )
    message = (
        f"it gives {record.image.name} as {record.size[0]:g} x {record.size[1]:g} px, but the "
        f"image is {image.width} x {image.height}. {remedy}"
    )
    reading.report("size-mismatch", record.source, message, split=split)


def _repair(
    truth: Labels, record: Record, image: ImageInfo, split: str, reading: Reading
) -> Labels:
    boxes = clipped(truth.boxes, image.width, image.height)
    empty = areas(truth.boxes) == 0
    outside = ~empty & (areas(boxes) == 0)
    rows = np.column_stack([truth.boxes, truth.classes, truth.ignored]).tolist()
    first: dict[tuple[float, ...], int] = {}
    repeated = np.array([first.setdefault(tuple(row), i) != i for i, row in enumerate(rows)], bool)
    kept = ~(empty | outside | repeated)
    for kind, chosen, message in (
        ("zero-size", empty, "left out of training: its width or height is zero or less."),
        ("outside", outside, "left out of training: it lies outside its image."),
        ("duplicate-box", repeated & ~empty & ~outside, "left out of training: it is a repeat."),
        ("overhang", kept & (abs(boxes - truth.boxes) > 0.01).any(axis=1), "clipped to its image."),
    ):
        for row in np.flatnonzero(chosen):
            reading.report(kind, record.source, message, record.boxes[row].where, split, "repaired")
    return Labels(boxes, truth.classes, truth.ignored, truth.areas)[kept]


def _check_box_convention(samples: list[Sample], split: str, root: Path, reading: Reading) -> None:
    """A few odd boxes are slips. Many mean that the file's numbers are not what its format says."""
    total = sum(len(sample.truth) for sample in samples)
    lost = fractional = 0
    for sample in samples:
        boxes = sample.truth.boxes
        inside = areas(clipped(boxes, sample.image.width, sample.image.height))
        lost += int((inside <= areas(boxes) / 2).sum())
        fractional += int((boxes <= 2).all(axis=1).sum())
    for count, cause in (
        (lost, "are empty or mostly outside their image. Check for corners in place of sizes"),
        (fractional, "lie within 2 px of the origin. Check for fractions in place of pixels"),
    ):
        if count > max(total / 3, 5) or 0 < count == total:
            message = f"{count} of the {total} boxes in {split} {cause}, and convert them."
            reading.report("box-convention", root, message, split=split)


def _check_imagery(splits: dict[str, list[Sample]], reading: Reading) -> None:
    def kind(image: ImageInfo) -> str:
        if image.dtype == "uint8" and image.bands in (1, 3):
            return "8-bit grey or colour"
        return f"{image.bands} band(s) of {image.dtype.replace('float64', 'float32')}"

    kinds = Counter(kind(sample.image) for samples in splits.values() for sample in samples)
    for split, samples in splits.items() if len(kinds) > 1 else ():
        usual = kinds.most_common(1)[0][0]
        for sample in samples:
            if kind(sample.image) != usual:
                message = f"it is {kind(sample.image)}, but most are {usual}. Convert it to match."
                reading.report("mixed-imagery", sample.path, message, split=split)


def _check_rival_labels(splits: dict[str, list[Sample]], reading: Reading) -> None:
    """Two entries that give one file different boxes can't both mean that file."""
    seen: dict[Path, tuple[str, list]] = {}
    for split, samples in splits.items():
        for sample in samples if split != "trainval" else ():
            boxes = sorted(sample.truth.boxes.tolist())
            first_split, first_boxes = seen.setdefault(sample.path, (split, boxes))
            if boxes != first_boxes:
                message = (
                    f"it is listed in {first_split} and again in {split}, with other boxes. If two "
                    "images have this name, add the missing one; else merge the entries."
                )
                reading.report("rival-labels", sample.path, message, split=split)


def _check_repeats(splits: dict[str, list[Sample]], reading: Reading) -> None:
    places: dict[str, dict[str, Path]] = defaultdict(dict)
    for split, samples in splits.items():
        for sample in samples:
            places[sample.image.digest].setdefault(split, sample.path)
    for found in places.values():
        for split, other in (
            ("train", "val"),
            ("train", "test"),
            ("trainval", "test"),
            ("val", "test"),
        ):
            if split in found and other in found:
                message = f"the same image is in {other}, as {found[other]}"
                if split == "val":
                    message += ". Remove one, or the two scores are not independent."
                    reading.report("leak", found[split], message, "", split, "warning")
                else:
                    message += ", so it is left out of training."
                    reading.report("leak", found[split], message, "", split, "repaired")
