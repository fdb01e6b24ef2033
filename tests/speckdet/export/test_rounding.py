import numpy as np
import onnx
import torch

from speckdet.export import stored_graphs
from speckdet.export.rounding import compensated
from speckdet.inference.backends.graph_edits import constants_of, in_float32
from speckdet.inference.backends.onnx_runtime import import_onnxruntime
from speckdet.model_files.model_file import load_model
from support import as_user


def test_unrelated_inputs_leave_plain_rounding():
    weights = np.random.default_rng(0).uniform(-64, 64, (5, 40))
    moments = torch.diag(torch.arange(40.0))
    np.testing.assert_array_equal(compensated(weights, moments), weights.round())


def test_the_filters_rounding_matters_far_less_on_another_image(monkeypatch):
    model, _ = load_model("airplanes")
    exact = stored_graphs.float_graph(model, 3)
    examples = [as_user.apron(as_user.grid(128, 40 + seed), 128, seed) for seed in range(6)]
    image = as_user.apron(as_user.grid(128, 55), 128, seed=9, size=0.8)

    def outputs(content, dtype):
        """Of the first layer of the head, which is left in float32."""
        graph = onnx.load_from_string(content)
        head = next(n for n in graph.graph.node if n.op_type == "Conv" and "backbone" not in n.name)
        graph.graph.output.append(onnx.helper.make_empty_tensor_value_info(head.output[0]))
        session = import_onnxruntime().InferenceSession(graph.SerializeToString())
        inputs = {"image": image[None].astype(dtype), "threshold": np.array(1, np.float32)}
        return session.run(head.output, inputs)[0]

    def error():
        graph = stored_graphs.byte_graph(model, exact, examples, byte_pixels=True)
        for tensor in constants_of(onnx.load_from_string(graph).graph).values():
            if tensor.data_type == onnx.TensorProto.INT8:  # More would overflow without VNNI.
                assert abs(onnx.numpy_helper.to_array(tensor)).max() <= 64
        return abs(outputs(in_float32(graph, {}), np.uint8) - outputs(exact, np.float32)).mean()

    compensating = error()
    monkeypatch.setattr(stored_graphs, "round_anew", lambda *_: None)
    assert compensating < 0.5 * error()
