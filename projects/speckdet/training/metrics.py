"""A run's measurements: JSON lines, TensorBoard events and progress."""

import json
import math
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from detectron2.engine import HookBase

from speckdet import progress
from speckdet.files import write_bytes
from speckdet.model_files.metrics_file import METRICS_NAME, read_metrics


class MetricsWriter(HookBase):
    """Writes each scalar's mean since the last line: every `period` steps, and on validation."""

    def __init__(self, folder: Path, period: int):
        self._folder, self._period = folder, period
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._detail = ""

    def before_train(self) -> None:
        from torch.utils.tensorboard import SummaryWriter  # It takes a second to import.

        # Steps past the checkpoint are about to be taken again.
        start = self.trainer.start_iter
        kept = [
            json.dumps(row) + "\n" for row in read_metrics(self._folder) if row["iteration"] < start
        ]
        write_bytes(self._folder / METRICS_NAME, "".join(kept).encode())
        self._board = SummaryWriter(str(self._folder / "tensorboard"), purge_step=start)
        progress.report("Training", start, self.trainer.max_iter)

    def after_step(self) -> None:
        step, total = self.trainer.iter, self.trainer.max_iter
        for name, (value, when) in self.trainer.storage.latest().items():
            if when == step and math.isfinite(value):
                self._pending[name].append(value)
        if (step + 1) % self._period == 0 or step + 1 == total or "val/AP" in self._pending:
            means = {name: fmean(values) for name, values in self._pending.items()}
            self._pending.clear()
            with (self._folder / METRICS_NAME).open("a") as file:
                file.write(json.dumps({"iteration": step, **means}) + "\n")
            for name, value in means.items():
                self._board.add_scalar(name, value, step)
            self._detail = f"loss {means['total_loss']:.3f}"
        progress.report("Training", step + 1, total, self._detail)

    def after_train(self) -> None:
        if hasattr(self, "_board"):
            self._board.close()
