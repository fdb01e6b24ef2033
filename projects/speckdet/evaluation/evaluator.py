"""The AI-TOD protocol as a Detectron2 evaluator, for any model and any registered data set."""

from pathlib import Path
from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from speckdet.data.catalog import Listing, annotation_of
from speckdet.data.checks.shape_choice import choose_shape
from speckdet.data.classes import Classes
from speckdet.data.formats.label_file import ImageEntry
from speckdet.data.options import LabelOptions
from speckdet.data.problems import Problems
from speckdet.evaluation.scoring import score
from speckdet.structures.detections import Detections
from speckdet.structures.labels import Labels


class AITODEvaluator(DatasetEvaluator):
    """Reports under "bbox", in percent, with NaN for what is undefined, as Detectron2's own do.

    It reads the labels from the catalog each time and caches nothing, so they can't go stale.
    """

    def __init__(self, dataset_name: str):
        self._name = dataset_name
        self.reset()

    def reset(self) -> None:
        self._found: dict[Any, Detections] = {}

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs):
            self._found[image["image_id"]] = Detections.from_instances(
                output["instances"]
            ).rounded()

    def evaluate(self) -> dict[str, dict[str, float]]:
        found = {key: value for share in comm.gather(self._found) for key, value in share.items()}
        if not comm.is_main_process():
            return {}
        images = DatasetCatalog.get(self._name)
        classes = MetadataCatalog.get(self._name).thing_classes
        metrics = score(
            _truth(images, len(classes)),
            [
                found.get(image["image_id"], Detections()).centred_in(image.get("region"))
                for image in images
            ],
            classes,
        ).metrics
        metrics.pop("shape", None)  # Detectron2 takes only numbers.
        for name, values in metrics.pop("classes").items():
            metrics |= {f"{key}-{name}": value for key, value in values.items()}
        return {"bbox": {key: np.nan if value is None else value for key, value in metrics.items()}}


def _truth(images: Listing, classes: int) -> list[Labels]:
    entries = [
        ImageEntry(
            [annotation_of(row, str(row["category_id"])) for row in image.get("annotations", ())]
        )
        for image in images
    ]
    shape = choose_shape([(Path(), entry) for entry in entries], LabelOptions(), Problems())
    names = [str(number) for number in range(classes)]
    numbered = Classes(names, {name: int(name) for name in names})
    return [numbered.labels(entry, shape) for entry in entries]
