"""SpeckNet's step as one CUDA graph takes the steps that it takes without."""

import pytest
import torch

from speckdet.training import graphed_step
from speckdet.training.trainer import Trainer
from support import recorded_graph
from support.models import quick_config

pytestmark = pytest.mark.trains
STEPS = 7


@pytest.fixture
def captures(monkeypatch):
    """Graphs run on the CPU. It gets an entry for each that is recorded."""
    calls = []

    def capture(work, device):
        calls.append(device)
        return recorded_graph.capture(work, device)

    monkeypatch.setattr(graphed_step, "has_graphs", lambda _: True)
    monkeypatch.setattr(graphed_step, "warm_up", lambda work, _: work())
    monkeypatch.setattr(graphed_step, "capture", capture)
    return calls


def trained(scenes, folder, *settings):
    class Unsaved(Trainer):
        def build_hooks(self):
            return super().build_hooks()[:1]

    settings = [f"train.max_iter={STEPS}", "data.val_split=None", "dataloader.workers=0", *settings]
    trainer = Unsaved(quick_config("specknet/base", scenes, folder, *settings))
    trainer.data_loader = map(crowded_later, range(STEPS), trainer.data_loader)
    trainer.take_steps()
    return trainer


def assert_same_run(first, second, tolerance=2e-3):
    losses = [run.storage.history("loss_box").values() for run in (first, second)]
    assert len(losses[0]) == STEPS
    torch.testing.assert_close(*losses, rtol=tolerance, atol=0)
    averages = [run.state.average.weights for run in (first, second)]
    torch.testing.assert_close(*averages, rtol=tolerance, atol=tolerance)
    groups = [run.optimizer.state_dict()["param_groups"] for run in (first, second)]
    assert groups[0] == groups[1]


def crowded_later(step, batch):
    """Empty images at first, and then more objects than there is room for."""
    for item in batch:
        rows = torch.arange(len(item["instances"]), device=item["image"].device)
        item["instances"] = item["instances"][rows[:1].repeat([0, 1, 1, 1, 2, 30, 1][step])]
        # Equal objects would tie for their cells, and rounding would decide.
        objects = item["instances"]
        geometry = objects.gt_points if objects.has("gt_points") else objects.gt_boxes.tensor
        geometry *= 1 - 0.02 * torch.arange(len(geometry), device=geometry.device)[:, None]
    return batch


@pytest.mark.parametrize("shape", ["box", "oriented", "point"])
def test_a_graph_repeats_the_plain_steps(shape, captures, scenes, tmp_path):
    plain, graphed = (
        trained(scenes, tmp_path, f"data.shape={shape}", f"train.cuda_graph={on}")
        for on in (False, True)
    )
    assert len(captures) == 2 and graphed._stepper._graphed
    assert_same_run(plain, graphed)


def test_training_goes_on_if_a_graph_fails(captures, scenes, tmp_path, monkeypatch, caplog):
    def refuse(work, device):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(graphed_step, "capture", refuse)
    assert_same_run(trained(scenes, tmp_path, "train.cuda_graph=False"), trained(scenes, tmp_path))
    assert caplog.text.count("goes on without") == 1


def test_a_block_of_the_users_own_gets_no_graph(captures, scenes, tmp_path):
    class Own(torch.nn.Identity):
        pass

    trainer = Trainer(quick_config("specknet/base", scenes, tmp_path))
    assert graphed_step.can_be_graphed(trainer.state, trainer.cfg.train)
    trainer.model.backbone.extra = Own()
    assert not graphed_step.can_be_graphed(trainer.state, trainer.cfg.train)


@pytest.mark.cuda
def test_a_real_graph_repeats_the_plain_steps(scenes, tmp_path):
    plain, graphed = (
        trained(scenes, tmp_path, "train.device=cuda", f"train.cuda_graph={on}")
        for on in (False, True)
    )
    assert graphed._stepper._graphed
    assert_same_run(plain, graphed, tolerance=0.05)
