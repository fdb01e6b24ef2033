"""Stored graphs in dark images, and on tiles without objects."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from speckdet import Detector
from speckdet.export.onnx_file import agree
from speckdet.inference.backends.graph_edits import constants_of
from speckdet.inference.backends.onnx_runtime import StoredNetwork, repaired
from speckdet.model_files.lookup import find_model
from speckdet.model_files.stored_graph import BYTE_GRAPH, read_graphs
from support import as_user, drawn

STORED = Path(__file__).parents[2] / "files/stored"


def test_a_dark_tile_gives_what_float32_gives(airplanes):
    dark = (drawn.apron() * 0.2).astype(np.uint8)
    exact = Detector.load("airplanes", "cpu", mixed_precision=False)(dark, zoom=1, threshold=0.1)
    assert len(exact) > 0 and agree(airplanes(dark, zoom=1, threshold=0.1), exact)


def test_other_tiles_stay_in_8_bits(airplanes):
    path = find_model("airplanes")
    plain = StoredNetwork(read_graphs(path)[0][BYTE_GRAPH], path)
    collared = np.pad(drawn.apron(), [(0, 0), (0, 400), (0, 0)])
    found, expected = (network([collared], 0.1)[0] for network in (airplanes.network, plain))
    np.testing.assert_equal(vars(found), vars(expected))


def test_8_bit_weights_lose_no_objects_in_a_dark_airfield():
    exact = Detector.load("airplanes", mixed_precision=False)
    pixels = (as_user.real_airfield() * 0.12).astype(np.uint8)
    assert as_user.count(pixels, zoom=1) == pytest.approx(len(exact(pixels, zoom=1)), rel=0.03)


def test_a_stored_oriented_graph_sums_over_no_negative_axis():
    """That is what older ONNX Runtimes get wrong. `make lowest` runs the graph in one."""

    def least_axis(content):
        graph = onnx.load_from_string(content).graph
        constants = constants_of(graph)
        axes = [constants[node.input[1]] for node in graph.node if node.op_type == "ReduceSum"]
        return min(onnx.numpy_helper.to_array(tensor).min() for tensor in axes)

    graphs, info = read_graphs(STORED / "specknet-oriented-2.safetensors")
    assert least_axis(graphs[BYTE_GRAPH]) < 0 <= least_axis(repaired(graphs[BYTE_GRAPH], info))


@pytest.mark.parametrize("beside", [130, 255])
def test_a_dark_part_of_a_tile_gives_what_float32_gives(beside, airplanes):
    """Such as a cloud's shadow, or a dark image in a white collar."""
    dark = (drawn.apron() * 0.15).astype(np.uint8)
    image = np.pad(dark, [(0, 0), (0, 400), (0, 0)], constant_values=beside)
    in_float32 = Detector.load("airplanes", "cpu", mixed_precision=False)
    found, exact = (model(image, zoom=1, threshold=0.1) for model in (airplanes, in_float32))
    exact = exact[exact.centres[:, 0] < 200]  # At so hard an edge, the 8-bit ranges still clip.
    assert len(exact) > 0 and agree(found[found.centres[:, 0] < 200], exact)
