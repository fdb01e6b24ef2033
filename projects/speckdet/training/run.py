"""A whole training run, from config to model file and report."""

from contextlib import nullcontext
from pathlib import Path

from detectron2.utils import comm
from omegaconf import DictConfig

from speckdet.config.loading import build
from speckdet.errors import SpeckDetError
from speckdet.evaluation.running import evaluate
from speckdet.evaluation.scoring import Evaluation
from speckdet.inference.detector import Detector
from speckdet.models.model_file import load_weights, read_model
from speckdet.training.plan import Plan, make_plan
from speckdet.training.run_folder import claim, refuse_overwrite
from speckdet.training.trainer import Trainer


def train(cfg: DictConfig, resume: bool = False) -> Evaluation | None:
    """Train into `cfg.train.output_dir`. Returns the saved model's validation, if there is one."""
    if cfg.train.output_dir is None:
        raise SpeckDetError("The run has no folder. Pass --output, or set train.output_dir.")
    folder = Path(str(cfg.train.output_dir))
    refuse_overwrite(folder, resume)
    plan = make_plan(cfg)
    # Built before anything is written, so that a mistake in the config leaves no folder behind.
    trainer = Trainer(plan)
    comm.synchronize()
    with claim(folder, plan, resume) if comm.is_main_process() else nullcontext():
        comm.synchronize()
        trainer.resume_or_load(resume)
        trainer.train()
        comm.synchronize()
        evaluation = trainer.keep_best.best
        if evaluation is None and plan.division.val:
            evaluation = evaluate(detector_for(plan, folder), plan.division.val, plan.info.classes)
    return evaluation


def detector_for(plan: Plan, model_file: str | Path) -> Detector:
    """A model file's weights in the config's own model, which may have parts of the user's."""
    weights, info = read_model(model_file)
    model = build(plan.cfg.model)
    load_weights(model, weights, model_file)
    return Detector(model, info, plan.cfg.train.device, plan.cfg.train.mixed_precision)
