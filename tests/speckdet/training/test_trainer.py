"""The trainer, as Detectron2's users drive it, and on a disk with little room."""

import numpy as np
import pytest
import torch
from detectron2.engine import HookBase, PeriodicCheckpointer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from speckdet.config.building import resolved
from speckdet.config.loading import load_config
from speckdet.model_files.hook_states import pack_hook_states
from speckdet.training.checkpoint import checkpoints
from speckdet.training.trainer import Trainer
from support import as_user
from support.models import quick_config

pytestmark = pytest.mark.trains


def config(data, output):
    settings = [*as_user.QUICK, f"data.source={data}", f"train.output_dir={output}"]
    return load_config("specknet/base", settings)


def test_a_change_to_the_config_reaches_the_loader(tmp_path):
    """A loader is built from the config as it is now, also after a model was built from it."""
    data = as_user.small_set(tmp_path / "set")
    for model_first in (False, True):
        cfg = config(data, tmp_path / f"run-{model_first}")
        if model_first:
            Trainer.build_model(cfg)
        cfg.dataloader.crops.size = 96
        batch = next(iter(Trainer.build_train_loader(cfg)))
        assert tuple(batch[0]["image"].shape[-2:]) == (96, 96), f"{model_first=}"


def test_the_checkpointer_loads_all_that_it_saved(tmp_path):
    """`trainer.checkpointer` brings back the optimizer's state with the weights and the step."""
    data = as_user.small_set(tmp_path / "set")
    first = Trainer(config(data, tmp_path / "first"))
    first.resume_or_load(resume=False)
    first.train()
    first.checkpointer.save("saved")
    second = Trainer(config(data, tmp_path / "second"))
    second.checkpointer.load(str(tmp_path / "first/saved.pth"))

    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict())
    assert second.iter == first.iter
    assert second.start_iter == 2 and second.scheduler.last_epoch == first.scheduler.last_epoch
    torch.testing.assert_close(second.state.average.weights, first.state.average.weights)
    saved, loaded = (trainer.optimizer.state_dict()["state"] for trainer in (first, second))
    assert len(loaded) == len(saved) > 0
    torch.testing.assert_close(loaded, saved)


def test_a_disk_cache_that_does_not_fit_is_named_or_done_without(tmp_path):
    """If the cache can't be written, training goes on, or stops and names the cache."""
    resource = pytest.importorskip("resource")
    for seed in range(12):
        pixels = as_user.noise(seed, 600, 600)
        as_user.yolo(
            tmp_path / f"set/{seed}.jpg", pixels, [(10 + 30 * seed, 10, 22 + 30 * seed, 22)]
        )
    as_user.text(tmp_path / "set/classes.txt", "spot")

    def small_files_only():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6_000_000, 6_000_000))

    flags = ["--data", "set", "--output", "run", *as_user.QUICK, "dataloader.cache_megabytes=1"]
    done = as_user.command("train", *flags, cwd=tmp_path, preexec_fn=small_files_only)
    if done.returncode:
        last_words = "\n".join(done.stderr.splitlines()[-3:])
        assert "disk_cache_megabytes" in last_words, last_words
    else:
        assert (tmp_path / "run/model.safetensors").exists()


def test_nothing_is_left_on_the_config(tmp_path):
    cfg = config(as_user.small_set(tmp_path / "set"), tmp_path / "run")
    before = resolved(cfg), set(vars(cfg))
    model = Trainer.build_model(cfg)
    Trainer.test(cfg, model)
    assert Trainer(cfg).cfg.data.num_classes == 1 == len(model.head.p2.weight) - 4
    assert (resolved(cfg), set(vars(cfg))) == before


def test_a_hook_keeps_its_state_over_a_resume(few_scenes, tmp_path, caplog):
    class Remembering(HookBase):
        def __init__(self):
            self.state = {"steps": [], "best": np.float32("inf"), 3: torch.zeros(2)}

        def after_step(self):
            self.state["steps"].append(self.trainer.iter)
            self.state[3] += 1

        def state_dict(self):
            return self.state

        def load_state_dict(self, state):
            self.state = state

    def run(pth=None):
        settings = ["train.checkpoint_minutes=0", "data.val_split=None"]
        trainer = Trainer(quick_config("dcn_yolo/lite", few_scenes, tmp_path / "run", *settings))
        trainer.resume_or_load()
        trainer.register_hooks(twins := [Remembering(), Remembering()])
        twins[1].state[3] += 100
        if pth:
            trainer.checkpointer.load(str(tmp_path / "run" / pth))
        else:
            trainer.checkpointer.save("untrained")
        trainer.register_hooks([PeriodicCheckpointer(trainer.checkpointer, 1)])
        trainer.train()
        return [(h.state["steps"], h.state["best"], h.state[3].tolist()) for h in twins]

    unbroken = run()
    assert unbroken == [([0, 1, 2, 3], np.inf, [4, 4]), ([0, 1, 2, 3], np.inf, [104, 104])]
    checkpoints(tmp_path / "run")[-1].unlink()
    assert run() == unbroken == run("model_0000000.pth")
    assert not pack_hook_states({"Odd": {"hook": Remembering()}})
    assert "Odd is not plain data" in caplog.text


def test_vis_period_shows_pictures_in_tensorboard(few_scenes, tmp_path):
    settings = ["+model.vis_period=2", "+model.input_format=RGB", "data.val_split=None"]
    Trainer(quick_config("dcedet/lite", few_scenes, tmp_path, *settings)).train()
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    (tag,) = board.Tags()["images"]
    assert [image.step for image in board.Images(tag)] == [0, 2]
    assert "total_loss" in board.Tags()["scalars"]
