"""`check`: what is in a data set, and what is wrong with it."""

import logging
from pathlib import Path
from typing import Any, Literal

from speckdet.data.coco_copy import write_as_coco
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.splits.train_val import check_training
from speckdet.data.summary import summarize
from speckdet.structures.kinds import Kind

logger = logging.getLogger(__name__)


def check(
    data: str | Path,
    *,
    output: str | Path | None = None,
    find_leaks: bool = True,
    as_published: bool = False,
    format: str | None = None,
    class_field: str | None = None,
    aoi: str | Path | None = None,
    unlabelled: Literal["empty", "skip"] | None = None,
    shape: Kind | None = None,
) -> dict[str, Any]:
    """Count a data set's images and objects, and list its problems.

        summary = speckdet.check("my-data")
        errors = [problem for problem in summary["problems"] if problem["severity"] == "error"]

    Args:
        data: A folder, a data.yaml, one label file for all the images, or a benchmark's name.
        output: A folder to write the set into as COCO, if it has no errors.
        find_leaks: Look for training images that repeat a validation or test image.
        as_published: Take the splits as they are, with no image left out or held out.
        format: The labels to read, if there are several kinds, such as "coco" or "yolo".
        class_field: The field or column that holds the class, or "none".
        aoi: A vector file. Only the ground inside its polygons counts.
        unlabelled: Whether images without a label file show no objects, or are left out.
        shape: "box", "oriented" or "point". By default the labels decide.

    Returns:
        What `speckdet check --json` prints. Errors in the labels are listed there, not raised.

    Raises:
        SpeckDetError: There is no data set at that place.
    """
    options = LabelOptions(
        format=format, class_field=class_field, aoi=aoi, unlabelled=unlabelled, shape=shape
    )
    dataset = open_dataset(data, options)
    train_val = check_training(dataset, find_leaks, as_published)
    if output and any(problem.severity == "error" for problem in dataset.problems):
        logger.warning("Nothing is written to %s until the errors are mended.", output)
    elif output:
        write_as_coco(dataset, Path(output))
        logger.info("Wrote the set as COCO to %s", output)
    return summarize(dataset, train_val)
