"""Making the graph that a model file stores, in float32 or in 8 bits.

A model gets one if it has `detect_normalised`, `input_mean` and `input_std`, as SpeckNet does. The
graph takes (1, height, width, channels) of 0 to 255, padded to the backbone's multiple.
"""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from speckdet.export.faster_graphs import hasten
from speckdet.export.rounding import round_anew
from speckdet.export.tracing import trace
from speckdet.inference.backends.onnx_runtime import (
    DARK_BELOW,
    DARK_KEY,
    MULTIPLE_KEY,
    PADDING_KEY,
    brightness,
    import_onnxruntime,
)
from speckdet.modeling.traceable import box_limits


class _Graph(nn.Module):
    def __init__(self, model: Any):
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor, threshold: torch.Tensor) -> Any:
        normalised = (image - self.model.input_mean) / self.model.input_std
        limits = box_limits(*image.shape[1:3])
        return self.model.detect_normalised(normalised.permute(0, 3, 1, 2), threshold, limits)


def can_store_graph(model: nn.Module) -> bool:
    return hasattr(model, "detect_normalised")


def float_graph(model: Any, channels: int) -> bytes:
    multiple = model.backbone.size_divisibility
    example = torch.zeros(1, 2 * multiple, 3 * multiple, channels)
    graph = trace(_Graph(deepcopy(model)), example, size_axes=(1, 2))
    about = {MULTIPLE_KEY: str(multiple), PADDING_KEY: str(model.input_mean)}
    onnx.helper.set_model_props(graph, about)
    return graph.SerializeToString()


def byte_graph(
    model: Any, graph: bytes, examples: Iterable[np.ndarray], byte_pixels: bool
) -> bytes:
    """`graph` with its backbone in 8 bits, calibrated on (H, W, channels) `examples`.

    With `byte_pixels`, it takes the pixels as the bytes that they are. Deeper imagery would lose
    its faint objects that way, so there the first layer stays in float32.
    """
    import_onnxruntime()
    from onnxruntime import quantization

    examples = list(examples)
    network = onnx.load_from_string(graph)
    multiple = model.backbone.size_divisibility
    nodes = [node for node in network.graph.node if node.name.startswith("/backbone/")]
    first = next(node for node in nodes if node.op_type == "Conv")
    pixels = {
        "scale": np.array(1 / model.input_std, np.float32),
        "zero_point": np.array(model.input_mean, np.uint8),
    }
    if not byte_pixels:
        nodes = nodes[nodes.index(first) + 2 :]  # With its ReLU.
    # Small images give the same window many times, which adds nothing to the ranges of values.
    distinct = {(example.shape, example.tobytes()): example for example in examples}
    inputs = [
        {"image": _cut(example, multiple)[None], "threshold": np.array(1, np.float32)}
        for example in distinct.values()
    ]
    unread = iter(inputs)

    class Examples(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(unread, None)

    with tempfile.TemporaryDirectory() as scratch, _quiet():
        paths = [Path(scratch) / name for name in ("float.onnx", "byte.onnx")]
        paths[0].write_bytes(graph)
        quantization.quantize_static(
            *paths,
            Examples(),
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            nodes_to_quantize=[node.name for node in nodes],
            per_channel=True,
            reduce_range=True,  # Without it, sums overflow on x86 processors that lack VNNI.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={
                "TensorQuantOverrides": {first.input[0]: [pixels]} if byte_pixels else {}
            },
        )
        result = onnx.load(paths[1])
    round_anew(result, network, inputs)
    if byte_pixels:
        _take_bytes(result.graph, first.input[0])
    hasten(result)
    about = {entry.key: entry.value for entry in network.metadata_props}
    # Images as dark as the model's own are among those that its 8 bits are validated on.
    darkest = 0.8 * np.percentile([brightness(example) for example in examples], 10)
    about[DARK_KEY] = str(min(DARK_BELOW, round(darkest)))
    onnx.helper.set_model_props(result, about)
    return result.SerializeToString()


def _cut(example: np.ndarray, multiple: int) -> np.ndarray:
    padding = [(0, -side % multiple) for side in example.shape[:2]]
    return np.pad(example, [*padding, (0, 0)], "edge").astype(np.float32)


def _take_bytes(graph: onnx.GraphProto, normalised: str) -> None:
    """Normalising the pixels and quantising them again gives the pixels, so both go."""
    quantise = next(
        n for n in graph.node if n.op_type == "QuantizeLinear" and n.input[0] == normalised
    )
    makers = {name: node for node in graph.node for name in node.output}
    transpose = makers[normalised]
    divide = makers[transpose.input[0]]
    subtract = makers[divide.input[0]]
    transpose.input[0] = "image"
    for node in graph.node:
        node.input[:] = [normalised if name == quantise.output[0] else name for name in node.input]
    for node in (quantise, divide, subtract):
        graph.node.remove(node)
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    del graph.value_info[:]


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser gives advice on the root logger, which would also give that a handler."""

    def is_anothers(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in record.pathname

    root = logging.getLogger()
    handler = logging.NullHandler()
    root.addHandler(handler)
    root.addFilter(is_anothers)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.removeFilter(is_anothers)
