"""Giving a run's model file 8-bit weights, if they do as well as float32."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from detectron2.utils import comm

from speckdet.data.dataset import Sample
from speckdet.evaluation.evaluate import run_and_score
from speckdet.evaluation.few_labels import choose_thresholds
from speckdet.evaluation.scoring import Evaluation
from speckdet.export.stored_graphs import byte_graph, float_graph
from speckdet.imagery.radiometry.scaling import in_order
from speckdet.imagery.scene import Window
from speckdet.imagery.view import resized
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.inference.runner import Runner
from speckdet.loading.image_cache import ImageCache
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.model_file import load_model, save_model
from speckdet.model_files.stored_graph import BYTE_GRAPH, FLOAT_GRAPH, read_graphs
from speckdet.training.prepare_data import TrainingData

logger = logging.getLogger(__name__)

#: 8-bit weights are kept if they cost less AP than this.
MAX_AP_LOSS = 0.5
#: How many windows of the training images calibrate them, and the side of each in px.
_WINDOWS, _WINDOW_SIDE = 64, 192
#: Where validation has too few objects, so many training images judge them.
_JUDGES = 100


def try_eight_bits(
    data: TrainingData, path: Path, expected_threshold: float | None
) -> Evaluation | None:
    """Returns the validation of the graph that the file ends up with, if it has both."""
    stored, _ = read_graphs(path)
    if not stored:
        return None
    model, info = load_model(path)
    graphs = {FLOAT_GRAPH: stored.get(FLOAT_GRAPH) or float_graph(model, info.scaling.channels)}
    try:
        windows = _windows(data, info)
        graphs[BYTE_GRAPH] = byte_graph(
            model, graphs[FLOAT_GRAPH], windows, info.scaling.low is None
        )
    except Exception as error:  # The quantiser's have no common base class. The run is done anyway.
        logger.warning("8-bit weights could not be made (%r), so CPUs will use float32.", error)
        return None

    def score(name: str, samples: Sequence[Sample]) -> Evaluation:
        runner = Runner(StoredNetwork(graphs[name], path), info)
        return run_and_score(runner, samples, info.classes, "Validating", data.options)

    occupied = [sample for sample in data.train if len(sample.labels.objects)]
    judges = data.val if data.val_chooses_weights else occupied[:: -(-len(occupied) // _JUDGES)]
    scores = {name: score(name, judges) for name in (FLOAT_GRAPH, BYTE_GRAPH)}
    before, after = (each.uncapped.metrics["AP"] or 0.0 for each in scores.values())
    kept = BYTE_GRAPH if before - after < MAX_AP_LOSS else FLOAT_GRAPH
    logger.info(
        "On %s images, AP is %.2f with 8-bit weights and %.2f in float32, so CPUs will use %s.",
        "the validation" if data.val_chooses_weights else "training",
        after,
        before,
        "8 bits" if kept == BYTE_GRAPH else "float32",
    )
    validation = None
    if data.val:
        validation = scores[kept] if data.val_chooses_weights else score(kept, data.val)
        info = replace(info, thresholds=choose_thresholds(validation, expected_threshold))
    if comm.is_main_process():
        save_model(path, model.state_dict(), info, {kept: graphs[kept]})
    return validation


def _windows(data: TrainingData, info: ModelInfo) -> Iterator[np.ndarray]:
    """Around training objects, as inference would see them."""
    images = ImageCache([view.enlarged(info.zoom) for view in data.views], megabytes=0)
    rng = np.random.default_rng(0)
    occupied = [row for row, sample in enumerate(data.train) if len(sample.labels.objects)]
    for row in rng.choice(occupied, _WINDOWS).tolist():
        view = images.views[row]
        centre = rng.choice(data.train[row].labels.objects.centres)
        bounds = np.array([view.scene.width, view.scene.height])
        span = np.minimum(np.ceil(_WINDOW_SIDE / np.array(view.zoom)), bounds).astype(int)
        corner = (centre - span / 2).clip(0, bounds - span).astype(int)
        pixels = images.read(row, Window(*corner.tolist(), *span.tolist()))
        size = np.ceil(span * view.zoom).astype(int).tolist()
        yield in_order(resized(pixels, *size), info.channel_order)
