"""The AI-TOD protocol as a Detectron2 evaluator, for any model and any registered data set."""

from typing import Any

import numpy as np
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import BoxMode
from detectron2.utils import comm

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
        found = {key: value for part in comm.gather(self._found) for key, value in part.items()}
        if not comm.is_main_process():
            return {}
        images = DatasetCatalog.get(self._name)
        metrics = score(
            [_labels(image.get("annotations", [])) for image in images],
            [
                found.get(image["image_id"], Detections()).centred_in(image.get("region"))
                for image in images
            ],
            MetadataCatalog.get(self._name).thing_classes,
        ).metrics
        for name, values in metrics.pop("classes").items():
            metrics |= {f"{key}-{name}": value for key, value in values.items()}
        return {"bbox": {key: np.nan if value is None else value for key, value in metrics.items()}}


def _labels(annotations: list[dict[str, Any]]) -> Labels:
    return Labels.from_xywh(
        [
            BoxMode.convert(np.array([a["bbox"]], float), a["bbox_mode"], BoxMode.XYWH_ABS)
            for a in annotations
        ],
        classes=[a["category_id"] for a in annotations],
        ignored=[a.get("iscrowd", 0) for a in annotations],
        stated_areas=[
            a.get(
                "area",
                a["bbox"][2] * a["bbox"][3] if a["bbox_mode"] == BoxMode.XYWH_ABS else np.nan,
            )
            for a in annotations
        ],
    )
