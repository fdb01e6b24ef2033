"""A whole training run, from config to model file and report."""

from contextlib import nullcontext
from pathlib import Path

from detectron2.utils import comm
from omegaconf import DictConfig

from speckdet.config.building import build
from speckdet.data.dataset import sample_views
from speckdet.errors import SpeckDetError
from speckdet.evaluation.evaluate import evaluate
from speckdet.evaluation.scoring import Evaluation
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.inference.detector import Detector
from speckdet.model_files.architecture import revive
from speckdet.model_files.lookup import MODEL_NAME, find_model
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import load_weights, read_model
from speckdet.model_files.run_record import read_run_record
from speckdet.own_files import RUN_RECORD
from speckdet.training.finishing import try_eight_bits
from speckdet.training.plan import Plan, make_plan
from speckdet.training.run_folder import claim, refuse_overwrite
from speckdet.training.trainer import Trainer
from speckdet.visualization.report import REPORT_NAME, write_report


def train(cfg: DictConfig, resume: bool = False) -> Evaluation | None:
    """Train into `cfg.train.output_dir`. Returns the saved model's validation, if there is one."""
    if cfg.train.output_dir is None:
        raise SpeckDetError("The run has no folder. Pass --output, or set train.output_dir.")
    folder = Path(str(cfg.train.output_dir))
    refuse_overwrite(folder, resume)
    plan = make_plan(
        cfg, read_run_record(folder / RUN_RECORD) if (folder / RUN_RECORD).exists() else None
    )
    # Built before anything is written, so that a mistake in the config leaves no folder behind.
    trainer = Trainer(plan)
    comm.synchronize()
    with claim(folder, plan, resume) if comm.is_main_process() else nullcontext():
        comm.synchronize()
        trainer.resume_or_load(resume)
        trainer.train()
        comm.synchronize()
        evaluation = try_eight_bits(plan, folder / MODEL_NAME) or trainer.keep_best.best
        if evaluation is None and plan.division.val:
            evaluation = evaluate(
                _detector(plan, folder), plan.division.val, plan.info.classes, options=plan.options
            )
        if comm.is_main_process():
            title, history = f"Training run {folder.name}", read_metrics(folder)
            views = sample_views(plan.division.val, plan.info.needs, plan.options)
            write_report(folder / REPORT_NAME, title, evaluation, views, history)
    return evaluation


def evaluate_config(cfg: DictConfig) -> Evaluation:
    """Score `train.init_checkpoint`, or the run's own model, on the config's data."""
    model_file = cfg.train.init_checkpoint or cfg.train.output_dir
    if model_file is None:
        raise SpeckDetError(
            "There is no model to score. Set train.init_checkpoint to a model file."
        )
    find_model(model_file)
    plan = make_plan(cfg)
    samples = plan.division.val or plan.dataset.split("test")
    return evaluate(_detector(plan, model_file), samples, plan.info.classes, options=plan.options)


def _detector(plan: Plan, model_file: str | Path) -> Detector:
    """The file's own model or, if that has parts of the user's, its weights in the config's."""
    weights, info = read_model(model_file)
    try:
        architecture = revive(info.architecture)
    except ValueError:
        architecture = plan.cfg.model
    model = build(architecture)
    load_weights(model, weights, model_file)
    return Detector(
        TorchNetwork(model, plan.cfg.train.device, plan.cfg.train.mixed_precision), info
    )
