"""A run's model file, and what is done with it after the last step."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from detectron2.utils import comm
from omegaconf import DictConfig
from torch import nn

from speckdet.config.building import build
from speckdet.data.dataset import Sample, sample_views
from speckdet.evaluation.evaluate import run_and_score
from speckdet.evaluation.scoring import Evaluation
from speckdet.evaluation.summary import caution_for
from speckdet.export.stored_graphs import can_store_graph, float_graph
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.inference.runner import Runner
from speckdet.model_files.architecture import revive
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import load_weights, read_model, save_model
from speckdet.model_files.stored_graph import FLOAT_GRAPH
from speckdet.own_files import REPORT_NAME
from speckdet.training.diagnosis import report_if_useless
from speckdet.training.prepare_data import TrainingData
from speckdet.training.quantize import try_eight_bits
from speckdet.visualization.report import write_report

logger = logging.getLogger(__name__)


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


def scoring_network(cfg: DictConfig, model: nn.Module, as_published: bool) -> TorchNetwork:
    return TorchNetwork(model, cfg.train.device, cfg.train.mixed_precision and not as_published)


def finish(
    cfg: DictConfig,
    data: TrainingData,
    folder: Path,
    best: Evaluation | None,
    build_model: Callable[[DictConfig], nn.Module],
) -> Evaluation | None:
    """Write the report, and return the model file's validation."""
    path = folder / MODEL_NAME
    evaluation = best
    if not data.split.as_published:
        evaluation = try_eight_bits(data, path, cfg.train.expected_threshold) or best
    weights, info = read_model(path)

    def score(samples: Sequence[Sample]) -> Evaluation:
        model = build_model(cfg)
        load_weights(model, weights, path)
        runner = Runner(scoring_network(cfg, model, data.split.as_published), info)
        return run_and_score(runner, samples, info.classes, options=data.options)

    if evaluation is None and data.val:
        evaluation = score(data.val)
    if evaluation and (caution := caution_for(evaluation, info.thresholds)):
        logger.warning("Validation: %s", caution)
    report_if_useless(cfg, data, info, evaluation, score)
    if comm.is_main_process():
        title = f"Training run {folder.name}"
        views = sample_views(data.val, info.input_spec, data.options)
        history = read_metrics(folder)
        write_report(folder / REPORT_NAME, title, evaluation, views, history, info.thresholds)
    return evaluation
