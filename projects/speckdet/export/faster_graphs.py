"""Rewrites of an 8-bit graph that change no result, for what ONNX Runtime's CPU kernels do slowly.

It keeps 8-bit maps as (1, height, width, channels) and cancels the transposes around them, so each
rewrite works on that layout, where a reshape costs nothing.
"""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from speckdet.inference.backends.graph_edits import PIXEL_GROUP, constants_of, grouped_filters

_TO_ROWS = [0, 2, 3, 1]
_TO_PLANES = [0, 3, 1, 2]


def hasten(network: onnx.ModelProto) -> None:
    shapes = onnx.shape_inference.infer_shapes(network).graph.value_info
    editor = _Editor(network.graph)
    for node in list(network.graph.node):
        if node.op_type == "Resize":
            dims = next(s.type.tensor_type.shape.dim for s in shapes if s.name == node.input[0])
            _double_by_joining(editor, node, dims[1].dim_value)
    _group_pixels(editor, next(node for node in network.graph.node if node.op_type == "Conv"))
    editor.drop_unused()


class _Editor:
    def __init__(self, graph: onnx.GraphProto):
        self._graph = graph
        self._names = 0
        self._constants = constants_of(graph)

    def maker(self, name: str) -> onnx.NodeProto:
        return next(node for node in self._graph.node if name in node.output)

    def user(self, node: onnx.NodeProto) -> onnx.NodeProto:
        return next(other for other in self._graph.node if node.output[0] in other.input)

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def constant(self, values: Any) -> str:
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), self._name()))
        return self._graph.initializer[-1].name

    def feed(self, node: onnx.NodeProto, source: str, *steps: tuple[str, list, dict]) -> None:
        """Make `node`'s first input from `source`. A step is an operator, its further inputs, in
        which None is the first again, and its attributes.
        """
        place = list(self._graph.node).index(node)
        for offset, (operator, inputs, attributes) in enumerate(steps):
            names = [source if value is None else self.constant(value) for value in inputs]
            made = helper.make_node(operator, [source, *names], [self._name()], **attributes)
            source = made.output[0]
            self._graph.node.insert(place + offset, made)
        node.input[0] = source

    def drop_unused(self) -> None:
        used = {output.name for output in self._graph.output}
        for node in reversed(list(self._graph.node)):
            if used.intersection(node.output):
                used.update(node.input)
            else:
                self._graph.node.remove(node)
        for tensor in list(self._graph.initializer):
            if tensor.name not in used:
                self._graph.initializer.remove(tensor)

    def _name(self) -> str:
        self._names += 1
        return f"faster_{self._names}"


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {field.name: helper.get_attribute_value(field) for field in node.attribute}


def _double_by_joining(editor: _Editor, resize: onnx.NodeProto, channels: int) -> None:
    """Each pixel twice, and then each row twice, in a tenth of the time of `Resize`."""
    before = editor.maker(resize.input[0])
    after = editor.user(resize)
    if (
        (before.op_type, after.op_type) == ("DequantizeLinear", "QuantizeLinear")
        and before.input[1:] == after.input[1:]
        and _attributes(resize)["mode"] == b"nearest"
        and len(resize.input) == 3
        and editor.value(resize.input[2]).tolist() == [1, 1, 2, 2]
    ):
        editor.feed(
            editor.user(after),
            before.input[0],
            ("Transpose", [], {"perm": _TO_ROWS}),
            ("Concat", [None], {"axis": 3}),
            ("Concat", [None], {"axis": 2}),
            ("Reshape", [[1, -1, 0, channels]], {}),
            ("Transpose", [], {"perm": _TO_PLANES}),
        )


def _group_pixels(editor: _Editor, conv: onnx.NodeProto) -> None:
    """The fast kernel takes channels in fours. So a 4 x 4 layer of stride 2 becomes a 4 x 2 one on
    groups of four pixels, with two outputs side by side.
    """
    pixels = editor.maker(conv.input[0])
    attributes = _attributes(conv)
    form = [attributes[key] for key in ("kernel_shape", "strides", "pads")]
    if pixels.op_type != "DequantizeLinear" or form != [[4, 4], [2, 2], [1, 1, 1, 1]]:
        return
    weights = editor.maker(conv.input[1])
    biases = editor.maker(conv.input[2])
    filters = editor.value(weights.input[0])
    outputs, channels = filters.shape[:2]
    for node in (weights, biases):
        node.input[:] = [editor.constant(np.concatenate([editor.value(n)] * 2)) for n in node.input]
    weights.input[0] = editor.constant(grouped_filters(filters))
    attributes |= {"kernel_shape": [4, 2], "strides": [2, 1], "pads": [1, 0, 1, 0]}
    del conv.attribute[:]
    conv.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    editor.feed(
        pixels,
        pixels.input[0],
        ("Transpose", [], {"perm": _TO_ROWS}),
        ("Pad", [[0, 0, 1, 0, 0, 0, PIXEL_GROUP - 1, 0], editor.value(pixels.input[2])], {}),
        ("Reshape", [[0, 0, -1, PIXEL_GROUP * channels]], {}),
        ("Transpose", [], {"perm": _TO_PLANES}),
    )
    reader = editor.user(editor.user(conv))
    editor.feed(
        reader,
        reader.input[0],
        ("Transpose", [], {"perm": _TO_ROWS}),
        ("Reshape", [[0, 0, -1, outputs]], {}),
        ("Transpose", [], {"perm": _TO_PLANES}),
    )
