"""Scoring the model that a config describes, for `Trainer.test` and `Trainer.evaluate`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from torch import nn

from speckdet.errors import SpeckDetError
from speckdet.evaluation.evaluate import run_and_score, with_counts
from speckdet.evaluation.select_split import split_to_score
from speckdet.inference.runner import Runner
from speckdet.model_files.run_record import read_run_record
from speckdet.own_files import RUN_RECORD
from speckdet.training.configured_model import model_as_configured
from speckdet.training.final_model import scoring_network
from speckdet.training.fit_config import as_fitted, fit_config
from speckdet.training.loaders import with_test_set
from speckdet.training.prepare_data import prepare_data
from speckdet.training.sources import open_scored, read_options, set_names

logger = logging.getLogger(__name__)


def config_to_test(cfg: DictConfig) -> DictConfig:
    """With `DATASETS.TEST`: the sets that `dataloader.test` names, else the validation images."""
    if set_names(cfg, "test"):
        return with_test_set(as_fitted(cfg), [], [])
    if OmegaConf.select(cfg, "DATASETS.TEST") is not None:
        return cfg
    data = prepare_data(cfg)
    return with_test_set(fit_config(cfg, data), data.val, data.dataset.classes)


def score_weights(
    cfg: DictConfig,
    build_model: Callable[[DictConfig], nn.Module],
    test: Callable[[DictConfig, nn.Module], Any] | None,
) -> dict[str, Any]:
    """`test` is the user's own, which is run on the same images."""
    if not (source := cfg.train.init_checkpoint or cfg.train.output_dir):
        raise SpeckDetError("There is no model to score. Set train.init_checkpoint.")
    model, info, cfg = model_as_configured(cfg, source, build_model)
    logger.info("Scoring the weights of %s", source)
    dataset, split = open_scored(cfg)
    path = Path(source) / RUN_RECORD
    record = read_run_record(path) if path.exists() else None
    as_published = dataset.is_as_published(cfg.data.as_published)
    samples = split_to_score(dataset, split, info, record, as_published).samples
    runner = Runner(scoring_network(cfg, model, as_published), info)
    evaluation = run_and_score(runner, samples, dataset.classes, options=read_options(cfg))
    if test:
        test(with_test_set(cfg, samples, info.classes), model)
    return with_counts(evaluation, runner, dataset.classes)
