"""A run that is killed, starved or resumed wrongly loses nothing."""

import errno
import multiprocessing
import os
import shutil
import signal
from functools import cache, partial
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
from support.forked import Forked, kill_in_save, signal_in_step
from support.models import PRESETS, QUICK, quick_config

pytestmark = pytest.mark.trains
OFTEN = [
    "train.max_iter=10",
    "train.checkpoint_minutes=0",
    "train.log_period=1",
    "data.val_split=None",
]


def train_apart(preset, scenes, folder, *overrides, fault):
    """The status that it ends with, and its log."""
    command = ["train", preset, "--data", scenes, "--output", folder, "--resume"]
    with Forked("-m", "speckdet", *command, *QUICK, *OFTEN, *overrides, fault=fault) as process:
        _, log = process.communicate()
    return process.poll(), log


@pytest.fixture(scope="module")
def assert_resumes_as_unbroken(few_scenes, tmp_path_factory):
    @cache
    def unbroken(preset):
        folder = tmp_path_factory.mktemp("unbroken")
        train_config(
            quick_config(preset, few_scenes, folder, *OFTEN, "train.checkpoint_minutes=60")
        )
        return folder

    def check(folder, preset):
        train_config(quick_config(preset, few_scenes, folder, *OFTEN), resume=True)
        reference = unbroken(preset)
        torch.testing.assert_close(read_model(folder)[0], read_model(reference)[0], atol=0, rtol=0)
        losses = ([row["total_loss"] for row in read_metrics(run)] for run in (folder, reference))
        assert next(losses) == next(losses)

    return check


@pytest.mark.parametrize(("preset", "during_save"), list(zip(PRESETS, [True, False, False])))
def test_a_killed_run_ends_with_the_same_weights(
    preset, during_save, few_scenes, tmp_path, assert_resumes_as_unbroken
):
    fault = partial(kill_in_save, 7) if during_save else partial(signal_in_step, 7, signal.SIGKILL)
    status, log = train_apart(preset, few_scenes, tmp_path, fault=fault)
    assert status == -signal.SIGKILL, log
    assert checkpoints(tmp_path)[-1].stem == "checkpoint-0000006"
    assert any(tmp_path.glob(".partial-*")) == during_save
    assert_resumes_as_unbroken(tmp_path, preset)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits(number, few_scenes, tmp_path, assert_resumes_as_unbroken):
    settings = ["train.checkpoint_minutes=60", "dataloader.workers=1"]
    fault = partial(signal_in_step, 5, number)
    status, log = train_apart("dcn_yolo/lite", few_scenes, tmp_path, *settings, fault=fault)
    assert status == 128 + number, log
    assert "Add --resume" in log and "Traceback" not in log
    assert len(checkpoints(tmp_path)) == 1
    assert_resumes_as_unbroken(tmp_path, "dcn_yolo/lite")


def test_a_damaged_last_checkpoint_falls_back_to_the_one_before(
    few_scenes, tmp_path, caplog, assert_resumes_as_unbroken
):
    train_config(quick_config("dcn_yolo/lite", few_scenes, tmp_path / "run", *OFTEN))
    _, last = checkpoints(tmp_path / "run")
    last.write_bytes(last.read_bytes()[:-64] + bytes([1] * 64))
    (tmp_path / "run/model.safetensors").unlink()
    assert_resumes_as_unbroken(tmp_path / "run", "dcn_yolo/lite")
    assert f"{last} is damaged" in caplog.text


def test_a_full_disk_keeps_the_last_checkpoint(
    few_scenes, tmp_path, monkeypatch, assert_resumes_as_unbroken
):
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
        train_config(quick_config("dcn_yolo/lite", few_scenes, tmp_path / "run", *OFTEN))
    assert len(checkpoints(tmp_path / "run")) == 2 and not list(tmp_path.glob("run/.partial*"))
    assert_resumes_as_unbroken(tmp_path / "run", "dcn_yolo/lite")


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("moment", ["before_step", "after_step"])
def test_divergence_stops_and_keeps_a_good_checkpoint(
    preset, moment, few_scenes, tmp_path, monkeypatch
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
        train_config(quick_config(preset, few_scenes, tmp_path, *OFTEN))


def test_a_run_folder_is_protected(few_scenes, tmp_path):
    def attempt(*overrides, data=few_scenes, resume=True, folder=tmp_path / "run"):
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
