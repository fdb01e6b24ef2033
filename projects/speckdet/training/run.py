"""A whole training run, from config to model file and report."""

from omegaconf import DictConfig

from speckdet.evaluation.scoring import Evaluation
from speckdet.training.run_folder import output_folder, refuse_overwrite
from speckdet.training.trainer import Trainer


def train_config(cfg: DictConfig, resume: bool = False) -> Evaluation | None:
    """Train into `cfg.train.output_dir`. Returns the saved model's validation, if there is one."""
    refuse_overwrite(output_folder(cfg), resume)  # Before the wait for the data.
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume)
    return trainer.train()
