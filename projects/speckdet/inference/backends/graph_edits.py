"""Changes to a stored ONNX graph, made as it is loaded. They need no torch."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

#: A first layer that `export/faster_graphs.py` rewrote takes so many pixels of a row as one.
PIXEL_GROUP = 4
_NORM_EPSILON = 1e-5


def constants_of(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    nodes = {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    return {tensor.name: tensor for tensor in graph.initializer} | nodes


def with_positive_axes(content: bytes) -> bytes:
    """Up to 1.30 at least, ONNX Runtime sums an empty tensor wrongly over an axis such as -1."""
    model = onnx.load_from_string(content)
    constants = constants_of(model.graph)
    ranks = {
        value.name: len(value.type.tensor_type.shape.dim)
        for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    }
    for node in model.graph.node:
        if node.op_type == "ReduceSum" and ranks.get(node.input[0]) and node.input[-1] in constants:
            axes = numpy_helper.to_array(constants[node.input[1]])
            if (axes < 0).any():
                positive = axes % ranks[node.input[0]]
                node.input[1] = _add_constant(model.graph, f"{node.output[0]}_axes", positive)
    return model.SerializeToString()


def in_float32(content: bytes, weights: Mapping[str, np.ndarray]) -> bytes:
    """An 8-bit graph without its rounding. `weights` are the model's, as its file stores them."""
    model = onnx.load_from_string(content)
    _restore_filters(model.graph, weights)
    _drop_rounding(model.graph)
    del model.graph.value_info[:]
    return model.SerializeToString()


def grouped_filters(filters: np.ndarray) -> np.ndarray:
    """(outputs, channels, 4, 4) of stride 2, for groups of pixels: two outputs side by side."""
    outputs, channels = filters.shape[:2]
    wide = np.stack([np.pad(filters, [(0, 0)] * 3 + [(x, PIXEL_GROUP - x)]) for x in (0, 2)])
    wide = wide.reshape(2 * outputs, channels, 4, 2, PIXEL_GROUP).transpose(0, 4, 1, 2, 3)
    return wide.reshape(2 * outputs, -1, 4, 2)


def _restore_filters(graph: onnx.GraphProto, weights: Mapping[str, np.ndarray]) -> None:
    """A layer of another make than SpeckNet's keeps its 8-bit filters."""
    constants = constants_of(graph)
    makers = {node.output[0]: node for node in graph.node}
    for conv in (node for node in graph.node if node.op_type == "Conv"):
        layer = conv.input[1].removeprefix("model.").removesuffix(".weight_DequantizeLinear_Output")
        if f"{layer}.norm.running_var" not in weights:
            continue
        deviation = np.sqrt(weights[f"{layer}.norm.running_var"] + _NORM_EPSILON)
        gain = weights[f"{layer}.norm.weight"] / deviation
        filters = weights[f"{layer}.weight"] * gain[:, None, None, None]
        if list(filters.shape) != list(constants[makers[conv.input[1]].input[0]].dims):
            filters = grouped_filters(filters)
        conv.input[1] = _add_constant(graph, f"{layer}.float_weight", filters.astype(np.float32))


def _drop_rounding(graph: onnx.GraphProto) -> None:
    constants = constants_of(graph)
    unrounded = set[str]()
    for node in graph.node:
        if node.op_type == "QuantizeLinear":
            # Its range stays, since that also does the work of a ReLU.
            scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
            limits = []
            for end in (0, 255):
                limit = np.float32((end - int(zero)) * scale)
                limits.append(_add_constant(graph, f"{node.output[0]}_{end}", limit))
            node.CopyFrom(helper.make_node("Clip", [node.input[0], *limits], node.output))
            unrounded.update(node.output)
        elif node.op_type == "DequantizeLinear" and node.input[0] in unrounded:
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
        elif unrounded.intersection(node.input):
            unrounded.update(node.output)


def _add_constant(graph: onnx.GraphProto, name: str, values: np.ndarray | np.generic) -> str:
    graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return name
