from pathlib import Path

import numpy as np
import onnx
import pytest

from speckdet.export import stored_graphs
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from specknet import PlainPyramid, SpeckLoss, SpeckNet
from support.models import randomize


@pytest.mark.parametrize(("bands", "byte_pixels"), [(1, True), (3, True), (5, True), (4, False)])
def test_the_rewritten_graph_gives_the_same_numbers(bands, byte_pixels, monkeypatch, caplog):
    backbone = PlainPyramid(bands, 8, [8, 16, 16, 24], [1, 0, 0, 0], [4, 16], down_kernel=4)
    model = randomize(
        SpeckNet(backbone=backbone, in_channels=bands, num_classes=2, loss=SpeckLoss())
    )
    image = np.random.default_rng(bands).integers(256, size=(96, 150, bands), dtype=np.uint8)
    arguments = model, stored_graphs.float_graph(model, bands), [image], byte_pixels
    faster = stored_graphs.byte_graph(*arguments)
    monkeypatch.setattr(stored_graphs, "hasten", lambda _: None)
    plain = stored_graphs.byte_graph(*arguments)

    assert not caplog.text  # The quantiser's advice is not for users.
    onnx.checker.check_model(faster)
    operators = [node.op_type for node in onnx.load_from_string(faster).graph.node]
    assert "Resize" not in operators and ("Pad" in operators) == byte_pixels
    tiles = [image, image[:64, :32], image[:5, :70]]
    found, expected = (StoredNetwork(graph, Path())(tiles, 0) for graph in (faster, plain))
    assert len(set(expected[0].scores)) > 10
    for fast, slow in zip(found, expected):
        np.testing.assert_array_equal(fast.boxes, slow.boxes)
        np.testing.assert_array_equal(fast.scores, slow.scores)
