"""A model that takes a few hundred steps at a time, with the network and the crops of `train`."""

import math
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch
from detectron2.utils.events import EventStorage
from omegaconf import DictConfig

from speckdet import progress
from speckdet.config.building import build
from speckdet.errors import SpeckDetError
from speckdet.export.stored_graphs import float_graph
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.inference.runner import Runner
from speckdet.loading.batches import Crops, StepLoader
from speckdet.loading.crops import CropSampler
from speckdet.model_files.architecture import revive
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.model_file import read_model, save_model
from speckdet.model_files.stored_graph import FLOAT_GRAPH
from speckdet.modeling.devices import choose_device, keep_freed_memory
from speckdet.modeling.precision import accelerate, native_half
from speckdet.training.average import WeightAverage
from speckdet.training.checkpoint import TrainingState
from speckdet.training.starting_weights import load_backbone
from speckdet.training.stepping import Stepper


class Learner:
    """`cfg` is fitted, and `info` has the network. It starts with what fits of the model `start`.

    Attributes:
        runner: The model as it was after the last call of `train`.
    """

    runner: Runner

    def __init__(self, cfg: DictConfig, info: ModelInfo, start: Path | None):
        self._cfg = cfg
        self._info = info
        settings = cfg.train
        torch.manual_seed(settings.seed)
        model = build(revive(info.architecture))
        if start:
            # More examples may have called for another level, which then starts afresh.
            weights = model.state_dict()
            for name, tensor in read_model(start)[0].items():
                if name in weights and weights[name].shape == tensor.shape:
                    weights[name] = tensor
            model.load_state_dict(weights)
        elif settings.backbone_weights:
            load_backbone(model, settings.backbone_weights)
        self._device = choose_device(settings.device)
        half = native_half(self._device) if settings.mixed_precision else None
        half = accelerate(model.train(), self._device, half)
        self._average = WeightAverage(model, settings.average_share)
        scaler = torch.amp.GradScaler(self._device.type, enabled=half == torch.float16)
        self._state = TrainingState(model, build(cfg.optimizer, model=model), self._average, scaler)
        self._stepper = Stepper(self._state, settings, fixed_shapes=False)
        keep_freed_memory()

    def train(self, crops: CropSampler, until: float = 1, seconds: float = math.inf) -> None:
        """Up to a share of `train.max_iter`. If `seconds` would run out first, the schedule is
        gone through in fewer steps.
        """
        state = self._state
        steps = self._cfg.train.max_iter
        peak_rate = self._cfg.optimizer.lr
        schedule = build(self._cfg.lr_multiplier)
        source = Crops(crops, self._info.channel_order, self._device)
        loader = StepLoader(self._cfg.dataloader.batch_size, 0, source)
        began = time.monotonic()
        with EventStorage(state.steps_done), closing(iter(loader)) as batches:
            while (
                done := max(state.steps_done / steps, (time.monotonic() - began) / seconds)
            ) < until:
                for group in state.optimizer.param_groups:
                    group["lr"] = peak_rate * schedule(done)
                try:
                    self._stepper.step(next(batches), wants_to_stop=False)
                    self._stepper.catch_up()
                except FloatingPointError as error:
                    raise SpeckDetError(f"Training diverged: {error}. Try again.") from error
                progress.report("Training", round(done * steps), steps)
        model = build(revive(self._info.architecture))
        model.load_state_dict(self._average.weights)
        self._graph = float_graph(model, self._info.scaling.channels)
        self.runner = Runner(StoredNetwork(self._graph, Path("the new model")), self._info)

    def save(self, path: Path, thresholds: list[float]) -> None:
        info = replace(self._info, thresholds=thresholds)
        save_model(path, self._average.weights, info, {FLOAT_GRAPH: self._graph})
