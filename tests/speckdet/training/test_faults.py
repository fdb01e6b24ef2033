"""A run that is killed, starved or resumed wrongly loses nothing."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import pytest
import torch

from speckdet.errors import SpeckDetError
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import read_model
from speckdet.training.checkpoint import checkpoints
from speckdet.training.run import train_config
from speckdet.training.trainer import Trainer
from support import datasets as sets
from support.models import PRESETS, QUICK, quick_config

pytestmark = pytest.mark.trains
OFTEN = [
    "train.max_iter=30",
    "train.checkpoint_minutes=0",
    "train.log_period=1",
    "data.val_split=None",
]


def start(preset, scenes, folder, *overrides):
    command = [
        "train",
        preset,
        "--data",
        scenes,
        "--output",
        folder,
        "--resume",
        *QUICK,
        *OFTEN,
        *overrides,
    ]
    return subprocess.Popen(
        [sys.executable, "-m", "speckdet", *command],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_until(happened, process):
    while not happened():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)


def assert_same_run(folder, preset, scenes, reference):
    train_config(quick_config(preset, scenes, folder, *OFTEN), resume=True)
    train_config(quick_config(preset, scenes, reference, *OFTEN))
    torch.testing.assert_close(read_model(folder)[0], read_model(reference)[0], atol=0, rtol=0)
    losses = ([row["total_loss"] for row in read_metrics(run)] for run in (folder, reference))
    assert next(losses) == next(losses)


@pytest.mark.parametrize(("preset", "during_save"), list(zip(PRESETS, [True, False, False])))
def test_a_killed_run_ends_with_the_same_weights(preset, during_save, scenes, tmp_path):
    folder = tmp_path / "run"
    with start(preset, scenes, folder) as process:
        wait_until(lambda: len(read_metrics(folder)) > 5, process)
        if during_save:
            wait_until(lambda: any(folder.glob(".partial-*")), process)
        process.kill()
    assert_same_run(folder, preset, scenes, tmp_path / "reference")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(number, scenes, tmp_path):
    folder = tmp_path / "run"
    with start(
        "dcn_yolo/lite", scenes, folder, "train.checkpoint_minutes=60", "dataloader.workers=1"
    ) as process:
        wait_until(lambda: read_metrics(folder), process)
        os.killpg(process.pid, number)
        message = process.stderr.read()
    assert process.returncode == 128 + number
    assert "Add --resume" in message and "Traceback" not in message
    assert len(checkpoints(folder)) == 1
    assert_same_run(folder, "dcn_yolo/lite", scenes, tmp_path / "reference")


def test_a_damaged_last_checkpoint_falls_back_to_the_one_before(scenes, tmp_path, caplog):
    train_config(quick_config("dcn_yolo/lite", scenes, tmp_path / "run", *OFTEN))
    _, last = checkpoints(tmp_path / "run")
    last.write_bytes(last.read_bytes()[:-64] + bytes([1] * 64))
    (tmp_path / "run/model.safetensors").unlink()
    assert_same_run(tmp_path / "run", "dcn_yolo/lite", scenes, tmp_path / "reference")
    assert f"{last} is damaged" in caplog.text


def test_a_full_disk_keeps_the_last_checkpoint(scenes, tmp_path, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if len(checkpoints(path.parent)) < 2:
            return write_bytes(path, content)
        write_bytes(path, content[:1000])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        monkeypatch.context() as patch,
        pytest.raises(SpeckDetError, match=r"No space left.*Free some"),
    ):
        patch.setattr(Path, "write_bytes", fill_up)
        train_config(quick_config("dcn_yolo/lite", scenes, tmp_path / "run", *OFTEN))
    assert len(checkpoints(tmp_path / "run")) == 2 and not list(tmp_path.glob("run/.partial*"))
    assert_same_run(tmp_path / "run", "dcn_yolo/lite", scenes, tmp_path / "reference")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("moment", ["before_step", "after_step"])
def test_divergence_stops_and_keeps_a_good_checkpoint(
    preset, moment, scenes, tmp_path, monkeypatch
):
    original = getattr(Trainer, moment)

    def poisoned(trainer):
        if trainer.iter == 3:
            next(trainer.model.parameters()).data.fill_(float("nan"))
        original(trainer)

    monkeypatch.setattr(Trainer, moment, poisoned)
    with pytest.raises(
        SpeckDetError, match=r"diverged at step 4.*checkpoint-0000003.*lower optimizer.lr"
    ):
        train_config(quick_config(preset, scenes, tmp_path, *OFTEN))


def test_a_run_folder_is_protected(scenes, tmp_path):
    def attempt(*overrides, data=scenes, resume=True, folder=tmp_path / "run"):
        train_config(quick_config("dcn_yolo/lite", data, folder, *overrides), resume)

    attempt(resume=False)
    before = {path: path.read_bytes() for path in (tmp_path / "run").glob("*.*")}
    with pytest.raises(SpeckDetError, match="already holds a run"):
        attempt(resume=False)
    with pytest.raises(SpeckDetError, match=r"optimizer.lr was .* and is now 0.5"):
        attempt("optimizer.lr=0.5")
    with pytest.raises(SpeckDetError, match="started on other data"):
        attempt(data=sets.write_yolo(tmp_path / "other"))
    with (
        filelock.FileLock(tmp_path / "run/.lock"),
        pytest.raises(SpeckDetError, match="Another run"),
    ):
        attempt()
    with pytest.raises(SpeckDetError, match="not empty"):
        attempt(folder=tmp_path / "other")
    assert all(
        path.read_bytes() == content for path, content in before.items() if path.name != ".lock"
    )


def test_an_image_lost_during_the_run_stops_the_loaders_workers_too(tmp_path):
    cfg = quick_config(
        "dcn_yolo/lite",
        sets.write_yolo(tmp_path / "data"),
        tmp_path / "run",
        "dataloader.workers=1",
    )
    trainer = Trainer(cfg)
    shutil.rmtree(tmp_path / "data/images/train")
    with pytest.raises(SpeckDetError, match=r"^\S+png: no such image"):
        trainer.train()
    assert not multiprocessing.active_children()
