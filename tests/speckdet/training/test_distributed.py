import json
import os
import signal
import time
from pathlib import Path

import pytest
import torch

from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import read_model
from speckdet.training.run import train_config
from support.forked import Forked, printed_by_two_ranks
from support.models import PRESETS, QUICK, quick_config

pytestmark = pytest.mark.trains
TOOLS = Path(__file__).parents[3] / "tools"
# Batch norm sees only its own process's images, so a config of the user's own freezes it.
FROZEN = """
import torch
from detectron2.config import LazyCall as L
from speckdet.config.loading import load_config
from speckdet.training.optimization import sgd

globals().update(load_config("{}"))
optimizer = L(sgd)(lr=0.01, momentum=0.9, weight_decay=0.0)
torch.nn.BatchNorm2d.train = lambda self, mode=True: torch.nn.Module.train(self, False)
"""
STEPS = [
    "train.max_iter=2",
    "dataloader.batch_size=4",
    "train.average_share=None",
    "lr_multiplier.warmup=0",
]


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.nn.BatchNorm2d, "train", torch.nn.Module.train, raising=False)

    def write(preset):
        (tmp_path / "frozen.py").write_text(FROZEN.format(preset))
        return tmp_path / "frozen.py"

    return write


def assert_same_step(first, second, start, tolerance):
    first, second, start = (
        torch.cat([t.flatten() for t in read_model(run)[0].values() if t.ndim])
        for run in (first, second, start)
    )
    assert (first - second).norm() < tolerance * (first - start).norm()


@pytest.mark.parametrize("preset", PRESETS)
def test_two_processes_step_and_score_as_one(preset, runs, frozen, scenes, tmp_path, cli):
    config, settings = frozen(preset), [*STEPS, f"train.init_checkpoint={runs(preset)}"]
    train_config(quick_config(config, scenes, tmp_path / "one", *settings))
    command = ["-m", "speckdet", "train", config, "--data", scenes, "--output", tmp_path / "two"]
    printed = printed_by_two_ranks(*command, "--json", *QUICK, *settings)
    assert_same_step(tmp_path / "one", tmp_path / "two", runs(preset), 0.01)
    together = json.loads(printed)["validation"]
    precision = [] if preset == "specknet/base" else ["--float32"]  # It is validated in 8 bits.
    alone = cli("eval", tmp_path / "two", "--data", scenes, *precision, "--json").json
    del together["classes"], alone["classes"]
    assert (
        together == pytest.approx({key: alone[key] for key in together}, abs=1e-3)
        and alone["AP"] > 5
    )


def test_processes_with_their_own_norm_statistics_score_the_saved_model(
    runs, scenes, tmp_path, cli
):
    settings = [
        *QUICK,
        *STEPS,
        "train.max_iter=10",
        f"train.init_checkpoint={runs('dcn_yolo/lite')}",
    ]
    command = ["train", "dcn_yolo/lite", "--data", scenes, "--output", tmp_path, "--num-gpus=2"]
    with Forked("-m", "speckdet", *command, "--json", *settings) as launcher:
        printed, log = launcher.communicate()
    assert launcher.poll() == 0, log
    together = json.loads(printed)
    alone = cli("eval", tmp_path, "--data", scenes, "--float32", "--json").json
    assert together["validation"]["AP"] == pytest.approx(alone["AP"], abs=1e-3)


def test_accumulation_takes_nearly_the_whole_batchs_step(runs, frozen, scenes, tmp_path):
    config, start = frozen("dcn_yolo/lite"), runs("dcn_yolo/lite")
    # The other two losses are means over each part's own positives.
    settings = [
        *STEPS,
        f"train.init_checkpoint={start}",
        "model.loss.box_gain=0",
        "model.loss.class_gain=0",
    ]
    for parts in (1, 2):
        train_config(
            quick_config(
                config, scenes, tmp_path / str(parts), *settings, f"train.accumulate={parts}"
            )
        )
    assert_same_step(tmp_path / "1", tmp_path / "2", start, 0.001)


@pytest.mark.skipif(
    not Path("/proc/self/task").exists(), reason="finds the processes through /proc"
)
def test_when_one_process_dies_the_others_exit(scenes, tmp_path):
    settings = [
        *QUICK,
        f"data.source={scenes}",
        f"train.output_dir={tmp_path}",
        "train.max_iter=5000",
        "train.log_period=1",
    ]
    command = [TOOLS / "train_net.py", "--config-file=dcn_yolo/lite", "--num-gpus=2", *settings]
    with Forked(*command) as launcher:
        while not read_metrics(tmp_path):
            assert launcher.poll() is None, launcher.communicate()
            time.sleep(0.05)
        workers = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
        os.kill(int(workers[-1]), signal.SIGKILL)
        message = launcher.communicate()[1]
    assert launcher.poll() == 1 and "all were stopped" in message and "Traceback" not in message
    assert len(workers) == 2 and not any(Path(f"/proc/{pid}").exists() for pid in workers)
