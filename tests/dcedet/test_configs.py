import pytest
import torch

from speckdet.config.building import build
from speckdet.config.loading import load_config
from speckdet.profiling import untrained_model
from support.models import training_input


def millions(module):
    return sum(parameter.numel() for parameter in module.parameters()) / 1e6


def test_the_modules_have_the_expected_sizes():
    with torch.device("meta"):
        backbone = build(load_config("dcedet/aitodv2_r50_1x").model.backbone)
        literal = build(load_config("dcedet/ablation/gscem_before_laterals").model.backbone)
    assert millions(backbone.enhance) == pytest.approx(8.2, abs=0.05)
    assert millions(backbone.fuse) == pytest.approx(17.7, abs=0.25)  # that figure omits the gates
    assert millions(literal.enhance_inputs) == pytest.approx(174, abs=0.6)


@pytest.mark.parametrize("images", [1, 2])
@pytest.mark.trains
def test_the_papers_model_takes_a_step(images, storage):
    settings = ["train.max_iter=10", "model.roi_heads.batch_size_per_image=32"]
    # Weight decay would change a tensor that learns nothing.
    cfg = load_config("dcedet/aitodv2_r50_1x", [*settings, "optimizer.weight_decay=0"])
    model = untrained_model(cfg, 8).train()
    resnet = model.backbone.bottom_up
    for stage in resnet.stages:  # Fixed statistics expect trained weights; keep random ones tame.
        for block in stage:
            block.conv3.norm.weight.data.fill_(0.1)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    optimizer = build(cfg.optimizer, model=model)
    loss = sum(model([training_input(12, seed=seed) for seed in range(images)]).values())
    loss.backward()
    optimizer.step()

    assert loss.isfinite()
    assert all(
        p.grad is not None and p.grad.isfinite().all()
        for p in model.parameters()
        if p.requires_grad
    )
    changed = [
        name for name, tensor in model.state_dict().items() if not tensor.equal(before[name])
    ]
    in_resnet = [name for name in changed if "bottom_up" in name]
    assert "backbone.bottom_up.res3.0.conv1.norm.weight" in in_resnet
    assert not [name for name in in_resnet if "stem" in name or "res2" in name or "running" in name]
    assert "backbone.fuse.0.merge.weight" in changed


def test_the_papers_schedule():
    multiplier = build(load_config("dcedet/aitodv2_r50_1x", ["train.max_iter=12000"]).lr_multiplier)
    steps = [0, 250, 500, 7999, 8000, 10999, 11000]
    assert [multiplier(s / 12000) for s in steps] == pytest.approx(
        [0.001, 0.5005, 1, 1, 0.1, 0.1, 0.01]
    )


def test_the_preset_has_all_three_parts():
    model = untrained_model(load_config("dcedet/lite"), 1)
    kinds = {type(module).__name__ for module in model.modules()}
    assert {"GroupContext", "SingleContext", "GLFFM"} <= kinds
    assert type(model.proposal_generator.anchor_matcher).__name__ == "NDDMMatcher"
