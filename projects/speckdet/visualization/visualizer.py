"""Detectron2's `Visualizer`, for many tiny boxes."""

import re
from typing import Any

import cv2
import numpy as np
from detectron2.utils.visualizer import VisImage, Visualizer
from matplotlib.colors import to_rgb

from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import Layer, class_colour, draw_outlines, legend


class TinyVisualizer(Visualizer):
    """Draws all boxes at once as thin outlines, one colour per name, with the names in a legend.

    Masks, keypoints and rotated boxes are drawn as Detectron2 draws them.
    """

    def overlay_instances(
        self, *, boxes: Any = None, labels: Any = None, assigned_colors: Any = None, **others: Any
    ) -> VisImage:
        corners = (
            np.zeros((0, 4)) if boxes is None or not len(boxes) else self._convert_boxes(boxes)
        )
        if corners.shape[1] != 4:
            return super().overlay_instances(
                boxes=boxes, labels=labels, assigned_colors=assigned_colors, **others
            )
        super().overlay_instances(assigned_colors=assigned_colors, **others)
        if not len(corners):
            return self.output

        known = list(self.metadata.get("thing_classes", []))
        # Detectron2 appends the score to each name.
        names = [
            re.sub(r" ?\d+%$", "", label) or "object" for label in labels or [""] * len(corners)
        ]
        known += sorted(set(names) - set(known))
        groups: dict[tuple[str, Any], list[int]] = {}
        for row, name in enumerate(names):
            colour = class_colour(known.index(name))
            if assigned_colors is not None:
                red, green, blue = (round(255 * value) for value in to_rgb(assigned_colors[row]))
                colour = red, green, blue
            groups.setdefault((name, colour), []).append(row)
        layers = [
            Layer(name, colour, Shapes(corners[rows])) for (name, colour), rows in groups.items()
        ]
        self._show(layers, with_legend=labels is not None)
        return self.output

    def _show(self, layers: list[Layer], with_legend: bool) -> None:
        shown = self.output.ax.images[-1]
        scale = self.output.scale
        size = [int(side * scale + 0.01) for side in (self.output.width, self.output.height)]
        image = cv2.resize(
            np.asarray(shown.get_array(), np.uint8), size, interpolation=cv2.INTER_NEAREST
        )
        if with_legend:
            strip = legend(list({layer.name: layer.colour for layer in layers}.items()), size[0])
            band = image[-len(strip) :]
            band[:] = 0.3 * band + 0.7 * strip[: len(band)]
        draw_outlines(image, layers, scale)
        # The axes would resample it, and move outlines by a pixel. Their copy is for the next call.
        shown.set(data=image, visible=False)
        self.output.fig.figimage(image, zorder=-1)
