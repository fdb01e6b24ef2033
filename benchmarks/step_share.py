"""Where a preset's training time goes, and whether its memory stays flat."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from detectron2.engine import CallbackHook
from measure import process_megabytes

from speckdet.config.loading import load_config
from speckdet.training.stepping import Stepper
from speckdet.training.trainer import Trainer


def main(config: str, overrides: list[str], scratch: str) -> None:
    settings = ["data.source=hit-uav-tiny", f"train.output_dir={scratch}", *overrides]
    trainer = Trainer(load_config(config, settings))
    seconds: Counter[str] = Counter()
    memory: list[float] = []

    def timed(name: str, work: Callable) -> Callable:
        def run(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = work(*arguments)
            seconds[name] += time.perf_counter() - started  # type: ignore[assignment]
            return result

        return run

    for name in ("before_step", "run_step", "after_step"):
        setattr(trainer, name, timed(name, getattr(trainer, name)))
    for name in ("_backpropagate", "_update_weights"):
        setattr(Stepper, name, timed(name, getattr(Stepper, name)))
    trainer.keep_best.after_step = timed("validation", trainer.keep_best.after_step)  # type: ignore[method-assign]
    trainer.register_hooks(
        [CallbackHook(after_step=lambda _: memory.append(process_megabytes(field="VmRSS")))]
    )
    trainer.train()

    whole = seconds["before_step"] + seconds["run_step"] + seconds["after_step"]
    total = whole - seconds["validation"]
    print(
        f"{config}: {total / len(memory):.3f} s a step, "
        f"{seconds['_backpropagate'] / total:.1%} forward "
        f"and backward, {seconds['_update_weights'] / total:.1%} optimizer and average"
    )
    print(
        f"With validation: {len(memory)} steps in {whole / 60:.1f} minutes, "
        f"{seconds['_backpropagate'] / whole:.1%} forward and backward"
    )
    fifth = len(memory) // 5
    print(
        "Most MB in each fifth of the run:",
        *(round(max(memory[i * fifth :][:fifth])) for i in range(5)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(args.config, args.overrides, folder)
