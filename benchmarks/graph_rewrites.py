"""The processor time of an 8-bit graph for one tile, with and without `faster_graphs.py`."""

import argparse
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

from speckdet.export import stored_graphs
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.model_files.model_file import load_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="airplanes")
    model, info = load_model(parser.parse_args().model)
    channels = info.scaling.channels
    tile = np.random.default_rng(0).integers(100, 140, (1024, 1024, channels), np.uint8)
    exact = stored_graphs.float_graph(model, channels)
    arguments = model, exact, [tile[:256, :256]], info.scaling.low is None
    graphs = {"float32": exact, "8 bits, rewritten": stored_graphs.byte_graph(*arguments)}
    with patch.object(stored_graphs, "hasten"):
        graphs["8 bits, as quantised"] = stored_graphs.byte_graph(*arguments)
    networks = {name: StoredNetwork(graph, Path(name)) for name, graph in graphs.items()}
    seconds: dict[str, list[float]] = {name: [] for name in networks}
    for _ in range(12):  # They take turns, so that a drifting machine treats all alike.
        for name, network in networks.items():
            started = time.process_time()
            network([tile], min(info.thresholds))
            seconds[name].append(time.process_time() - started)
    for name, times in seconds.items():
        print(f"{name}: {1000 * median(times):.0f} ms")
