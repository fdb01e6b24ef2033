"""A mapper for Detectron2's loaders that reads any image that SpeckDet does."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.data import detection_utils
from detectron2.data import transforms as T

from speckdet.data.options import LabelOptions
from speckdet.data.registered import listed, open_listed, path_of
from speckdet.fitting.statistics import learn_input_spec
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.scaling import Scaling, in_order
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Window
from speckdet.imagery.view import InputSpec, View, resized, view_of


class SceneMapper:
    """As `DatasetMapper` for boxes, but also for 16 bits, floats and any number of bands.

    Args:
        augmentations: Detectron2's. They get values of 0 to 255.
        image_format: "RGB", or "BGR" to swap the first and third bands.
        scaled_like: The registered training set, from which the bands, the range of values and the
            resolution are learned. SpeckDet's trainer needs none, and neither does 8-bit colour.
    """

    def __init__(
        self,
        is_train: bool,
        augmentations: Sequence[T.Augmentation | T.Transform] = (),
        image_format: str = "RGB",
        scaled_like: str | None = None,
    ):
        if image_format not in ("RGB", "BGR"):
            raise ValueError("image_format must be RGB or BGR")
        self.is_train = is_train
        self.image_format = image_format
        self.augmentations = T.AugmentationList(augmentations)
        input_spec = InputSpec(Scaling())
        if scaled_like:
            samples = open_listed({"train": listed(scaled_like)}, LabelOptions()).split("train")
            input_spec, _ = learn_input_spec(samples, ReadOptions())
        self.read_as(input_spec, ReadOptions())

    def read_as(
        self, input_spec: InputSpec, options: ReadOptions, views: Sequence[View] = ()
    ) -> None:
        """`views` are those that have been worked out already."""
        self._input_spec = input_spec
        self._options = options
        self._views: Mapping[Path, View] = {view.scene.path: view for view in views}

    def __call__(self, image: dict[str, Any]) -> dict[str, Any]:
        item = {key: value for key, value in image.items() if key not in ("annotations", "scene")}
        path = path_of(image)
        view = self._views.get(path) or view_of(
            image.get("scene") or open_scene(path),
            self._input_spec,
            self._options,
            check_range=False,
        )
        with view.scene as scene:
            stored = view.read(Window(0, 0, scene.width, scene.height)).pixels
        width, height = (round(side * zoom) for side, zoom in zip(stored.shape[1::-1], view.zoom))
        pixels = in_order(resized(stored, width, height), self.image_format)
        # Detectron2 resizes 8 bits with Pillow, which takes only colour.
        given = T.AugInput(pixels if pixels.shape[2] == 3 else pixels.astype(np.float32))
        transforms = T.ScaleTransform(scene.height, scene.width, height, width)
        transforms = T.TransformList([transforms, self.augmentations(given)])
        item |= {"width": scene.width, "height": scene.height}
        item["image"] = torch.as_tensor(np.ascontiguousarray(given.image.transpose(2, 0, 1)))
        if self.is_train:
            size = given.image.shape[:2]
            rows = [
                detection_utils.transform_instance_annotations(
                    {key: row[key] for key in ("bbox", "bbox_mode", "category_id")},
                    transforms,
                    size,
                )
                for row in image.get("annotations", ())
                if not row.get("iscrowd")
            ]
            instances = detection_utils.annotations_to_instances(rows, size)
            item["instances"] = detection_utils.filter_empty_instances(instances)
        return item
