"""A run's model file, with 8-bit weights at the end if they do as well, and its report."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from detectron2.utils import comm
from torch import nn

from speckdet.config.building import build
from speckdet.data.dataset import sample_views
from speckdet.evaluation.dense import without_limit
from speckdet.evaluation.evaluate import run_and_score
from speckdet.evaluation.mistakes import best_thresholds
from speckdet.evaluation.scoring import Evaluation
from speckdet.export.stored_graphs import byte_graph, can_store_graph, float_graph
from speckdet.imagery.radiometry.scaling import in_order
from speckdet.imagery.scene import Window
from speckdet.imagery.view import resized
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.inference.runner import Runner
from speckdet.model_files.architecture import revive
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import load_model, load_weights, read_model, save_model
from speckdet.model_files.stored_graph import BYTE_GRAPH, FLOAT_GRAPH, read_graphs
from speckdet.own_files import REPORT_NAME
from speckdet.training.mappers import reads_whole_images
from speckdet.training.plan import Plan
from speckdet.visualization.report import write_report

logger = logging.getLogger(__name__)

#: 8-bit weights are kept if they cost less AP than this.
MAX_AP_LOSS = 0.5
#: How many windows of the training images calibrate them, and the side of each in px.
_WINDOWS, _WINDOW_SIDE = 64, 192
#: Without validation data, so many training images judge them.
_JUDGES = 100


def write_model(path: Path, weights: Mapping[str, torch.Tensor], info: ModelInfo) -> None:
    """With its graph, if it can have one, so that even a run's first file needs no torch."""
    try:
        model = build(revive(info.architecture))
    except ValueError:  # It has blocks of the user's.
        return save_model(path, weights, info)
    graphs = {}
    if can_store_graph(model):
        model.load_state_dict(weights)
        graphs[FLOAT_GRAPH] = float_graph(model, info.scaling.channels)
    save_model(path, weights, info, graphs)


def finish(
    plan: Plan, folder: Path, best: Evaluation | None, model: nn.Module
) -> Evaluation | None:
    """Write the report, and return the model file's validation. `model` is one to load it into."""
    path = folder / MODEL_NAME
    val = plan.train_val.val
    evaluation = try_eight_bits(plan, path) or best
    if evaluation is None and val:
        weights, info = read_model(path)
        load_weights(model, weights, path)
        network = TorchNetwork(model, plan.cfg.train.device, plan.cfg.train.mixed_precision)
        evaluation = run_and_score(Runner(network, info), val, info.classes, options=plan.options)
    if comm.is_main_process():
        title = f"Training run {folder.name}"
        views = sample_views(val, plan.info.input_spec, plan.options)
        write_report(folder / REPORT_NAME, title, evaluation, views, read_metrics(folder))
    return evaluation


def try_eight_bits(plan: Plan, path: Path) -> Evaluation | None:
    """Returns the validation of the graph that the file ends up with, if it has both."""
    if not read_graphs(path)[0]:
        return None
    model, info = load_model(path)
    graphs = {FLOAT_GRAPH: float_graph(model, info.scaling.channels)}
    try:
        windows = _windows(plan)
        graphs[BYTE_GRAPH] = byte_graph(
            model, graphs[FLOAT_GRAPH], windows, info.scaling.low is None
        )
    except Exception as error:  # The quantiser's have no common base class. The run is done anyway.
        logger.warning("8-bit weights could not be made (%r), so CPUs will use float32.", error)
        return None
    train, val, *_ = plan.train_val
    judges = val or train[:: -(-len(train) // _JUDGES)]
    scores = {}
    uncapped = {}
    for name, graph in graphs.items():
        runner = Runner(StoredNetwork(graph, path), info)
        scores[name] = run_and_score(runner, judges, info.classes, "Validating", plan.options)
        uncapped[name] = without_limit(scores[name]).evaluation
    before, after = (uncapped[name].metrics["AP"] or 0.0 for name in (FLOAT_GRAPH, BYTE_GRAPH))
    kept = BYTE_GRAPH if before - after < MAX_AP_LOSS else FLOAT_GRAPH
    logger.info(
        "AP is %.2f with 8-bit weights and %.2f in float32, so CPUs will use %s.",
        after,
        before,
        "8 bits" if kept == BYTE_GRAPH else "float32",
    )
    if val:
        info = replace(info, thresholds=best_thresholds(uncapped[kept]).tolist())
    if comm.is_main_process():
        save_model(path, model.state_dict(), info, {kept: graphs[kept]})
    return scores[kept] if val else None


def _windows(plan: Plan) -> Iterator[np.ndarray]:
    """Around training objects, as inference would see them."""
    images = plan.crops.images
    rng = np.random.default_rng(0)
    zoom = plan.info.zoom if reads_whole_images(plan.cfg) else 1  # Else the views have it.
    occupied = [
        row for row, sample in enumerate(plan.train_val.train) if len(sample.labels.objects)
    ]
    for row in rng.choice(occupied, _WINDOWS).tolist():
        view = images.views[row]
        centre = rng.choice(plan.train_val.train[row].labels.objects.centres)
        bounds = np.array([view.scene.width, view.scene.height])
        span = np.minimum(np.ceil(_WINDOW_SIDE / np.array(view.zoom)), bounds).astype(int)
        corner = (centre - span / 2).clip(0, bounds - span).astype(int)
        pixels = images.read(row, Window(*corner.tolist(), *span.tolist()))
        size = np.ceil(span * view.zoom * zoom).astype(int).tolist()
        yield in_order(resized(pixels, *size), plan.info.channel_order)
