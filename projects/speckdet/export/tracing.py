"""From a torch module to an ONNX graph."""

import io
import warnings

import onnx
import torch
from torch import nn

from speckdet.inference.backends.graph_edits import with_positive_axes
from speckdet.modeling.folding import fold_norms

OPSET = 17  # RoIAlign's half-pixel mode needs 16.


def trace(module: nn.Module, image: torch.Tensor, size_axes: tuple[int, int]) -> onnx.ModelProto:
    """`module` takes an image of any size and a threshold. Its norms are folded away."""
    fold_norms(module.eval())
    content = io.BytesIO()
    outputs = ["boxes", "scores", "classes"]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The tracing exporter is the one for which torchvision maps NMS and RoIAlign.
        torch.onnx.export(
            module,
            (image, torch.tensor(0.0)),
            content,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["image", "threshold"],
            output_names=outputs,
            dynamic_axes={
                "image": dict(zip(size_axes, ("height", "width"))),
                **{name: {0: "detections"} for name in outputs},
            },
        )
    return onnx.load_from_string(with_positive_axes(content.getvalue()))
