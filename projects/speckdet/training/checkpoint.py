"""Checkpoints: all that a run needs to go on as if it had never stopped.

The schedule, the random state and the place in the data are functions of the seed and the step,
so the step stands for them.
"""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from torch import nn

from speckdet.errors import SpeckDetError
from speckdet.model_files.header import DamagedFileError
from speckdet.model_files.hook_states import NUMPY_TYPES, pack_hook_states, unpack_hook_states
from speckdet.model_files.model_file import load_weights
from speckdet.model_files.tensor_file import Tensors, read_tensors, write_tensors
from speckdet.training.average import WeightAverage

FORMAT_VERSION = 1
KIND = "checkpoint"
logger = logging.getLogger(__name__)


@dataclass
class TrainingState:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    average: WeightAverage | None
    scaler: torch.amp.GradScaler
    steps_done: int = 0
    best_score: float | None = None
    #: What the user's hooks held at the checkpoint that was restored, by `named_hooks`.
    restored_hooks: dict[str, Any] = field(default_factory=dict)

    def state_dict(self) -> dict[str, Any]:
        """For Detectron2's checkpointer, which saves the model's weights itself."""
        return {
            "optimizer": self.optimizer.state_dict(),
            "average": self.average.weights if self.average else {},
            "scaler": self.scaler.state_dict(),
            "steps_done": self.steps_done,
            "best_score": self.best_score,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        if self.average:
            for name, tensor in state["average"].items():
                self.average.weights[name].copy_(tensor)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.steps_done = state["steps_done"]
        self.best_score = state["best_score"]

    def save(self, folder: Path, hook_states: dict[str, Any] | None = None) -> None:
        """Keeps the checkpoint before this one too, in case this one is later found damaged."""
        tensors = {f"model/{name}": t for name, t in self.model.state_dict().items()}
        require_finite(tensors)
        if self.average:
            tensors |= {f"average/{name}": t for name, t in self.average.weights.items()}
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": t for name, t in state.items()}
        tensors |= pack_hook_states(hook_states or {})
        header = {
            "steps_done": self.steps_done,
            "best_score": self.best_score,
            "scaler": self.scaler.state_dict(),
        }
        path = folder / f"checkpoint-{self.steps_done:07d}.safetensors"
        write_tensors(path, KIND, FORMAT_VERSION, tensors, header)
        for old in [other for other in checkpoints(folder) if other < path][:-1]:
            old.unlink()

    def restore(self, folder: Path) -> None:
        """From the latest checkpoint that is whole. With none in the folder, nothing changes."""
        found = checkpoints(folder)
        for path in reversed(found):
            try:
                return self._load(path)
            except DamagedFileError as error:
                logger.warning("Passing over a checkpoint: %s", error)
        if found:
            raise SpeckDetError(
                f"Every checkpoint in {folder} is damaged. Restore one from a backup, or delete "
                "them to start the run again."
            )

    def _load(self, path: Path) -> None:
        tensors, header = read_tensors(path, KIND, FORMAT_VERSION)
        load_weights(self.model, _part(tensors, "model/"), path)
        parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        state: dict[int, Tensors] = {}
        for key, tensor in _part(tensors, "optimizer/").items():
            index, name = key.split("/")
            parameter = parameters[int(index)]
            if tensor.shape == parameter.shape:  # It needs its parameter's memory layout.
                tensor = torch.empty_like(parameter).copy_(tensor)
            state.setdefault(int(index), {})[name] = tensor
        optimizer = {**self.optimizer.state_dict(), "state": state}
        self.load_state_dict(
            header | {"optimizer": optimizer, "average": _part(tensors, "average/")}
        )
        self.restored_hooks = unpack_hook_states(tensors)
        logger.info("Resuming after step %d, from %s", self.steps_done, path)


class PthCheckpointer(DetectionCheckpointer):
    """For Detectron2's hooks. The run itself resumes from the checkpoints of `TrainingState`."""

    def save(self, name: str, **extra: Any) -> None:
        Path(self.save_dir).mkdir(parents=True, exist_ok=True)
        super().save(name, **extra)

    def load(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        with torch.serialization.safe_globals(NUMPY_TYPES):  # A hook's state may hold them.
            return super().load(*arguments, **options)


def require_finite(weights: Tensors) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in weights.values()]).all():
        raise FloatingPointError("the weights are no longer finite")


def checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("checkpoint-*.safetensors"))


def _part(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
