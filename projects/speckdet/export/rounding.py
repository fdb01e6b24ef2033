"""Rounding filters so that their errors cancel on real images.

A filter's inputs are much alike, so the error of rounding one weight can be made up for by those
that are not yet rounded. This is GPTQ (Frantar and others, 2023), for convolutions.
"""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional as F

from speckdet.inference.backends.graph_edits import constants_of
from speckdet.inference.backends.onnx_runtime import import_onnxruntime

#: ONNX Runtime's largest weight with `reduce_range`.
_MOST = 64
#: So many examples are looked at, and for each layer so many places in each.
_EXAMPLES, _PLACES = 24, 256
#: This share of the inputs' mean square is taken for noise, so that unlike images fare well too.
_DAMPING = 0.003


def round_anew(rounded: onnx.ModelProto, exact: onnx.ModelProto, examples: Iterable[dict]) -> None:
    """Replace the 8-bit filters of `rounded`, which was made of `exact`. The scales stay."""
    constants = constants_of(rounded.graph)
    readers = {n.output[0]: n for n in rounded.graph.node if n.op_type == "DequantizeLinear"}
    by_layer = {
        node.name: readers[node.input[1]]
        for node in rounded.graph.node
        if node.op_type == "Conv" and node.input[1] in readers
    }
    convs = [n for n in exact.graph.node if n.name in by_layer and _settings(n)["group"] == 1]
    filters = constants_of(exact.graph)
    for conv, moments in zip(convs, _second_moments(exact, convs, examples)):
        stored, scales = (constants[name] for name in by_layer[conv.name].input[:2])
        weights = numpy_helper.to_array(filters[conv.input[1]])
        steps = weights.reshape(len(weights), -1) / numpy_helper.to_array(scales).reshape(-1, 1)
        whole = compensated(steps, moments).reshape(weights.shape)
        stored.CopyFrom(numpy_helper.from_array(whole, stored.name))


def compensated(weights: np.ndarray, moments: torch.Tensor) -> np.ndarray:
    """(outputs, inputs) weights as int8. `moments` are the sums of each two inputs' products."""
    order = moments.diagonal().argsort(descending=True)  # The weakest inputs take what is left.
    damping = _DAMPING * moments.diagonal().mean() + 1e-12
    damped = moments[order][:, order].double() + damping * torch.eye(len(order))
    shares = torch.linalg.cholesky(torch.linalg.inv(damped), upper=True).numpy()
    columns = weights.T[order.numpy()].astype(np.float64)
    for row in range(len(columns)):
        whole = columns[row].round().clip(-_MOST, _MOST)
        error = (columns[row] - whole) / shares[row, row]
        columns[row] = whole
        columns[row + 1 :] -= shares[row, row + 1 :, None] * error
    return columns[order.argsort().numpy()].T.astype(np.int8)


def _second_moments(
    exact: onnx.ModelProto, convs: list[onnx.NodeProto], examples: Iterable[dict]
) -> list[torch.Tensor]:
    """Of what each layer's filters see."""
    names = list(dict.fromkeys(conv.input[0] for conv in convs))
    opened = onnx.ModelProto()
    opened.CopyFrom(exact)
    opened.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(
        opened.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    generator = torch.Generator().manual_seed(0)
    moments = [torch.zeros(())] * len(convs)
    for example in islice(examples, _EXAMPLES):
        maps = dict(zip(names, session.run(names, example)))
        for row, conv in enumerate(convs):
            settings = _settings(conv)
            form = (settings[key][:2] for key in ("kernel_shape", "dilations", "pads", "strides"))
            (seen,) = F.unfold(torch.from_numpy(maps[conv.input[0]]), *form)
            seen = seen[:, torch.randperm(seen.shape[1], generator=generator)[:_PLACES]]
            moments[row] = moments[row] + seen @ seen.T
    return moments


def _settings(conv: onnx.NodeProto) -> dict:
    return {field.name: helper.get_attribute_value(field) for field in conv.attribute}
