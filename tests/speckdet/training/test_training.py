import json

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from rasterio import Affine

from dcedet import build_resnet
from speckdet import Detector
from speckdet.errors import SpeckDetError
from speckdet.evaluation.scoring import Evaluation
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import read_model
from speckdet.training import hooks
from speckdet.training.average import WeightAverage
from speckdet.training.muon import Muon, orthogonalise
from speckdet.training.run import train_config
from speckdet.training.starting_weights import load_imagenet
from support import datasets as sets
from support.models import PRESETS, fitted, quick_config, randomize


def test_a_preset_learns(trained, scenes, cli):
    assert cli("eval", trained, "--data", scenes, "--split", "test", "--json").json["AP50"] > 50


def test_a_run_records_itself(trained):
    record, rows = json.loads((trained / "run.json").read_text()), read_metrics(trained)
    assert record["config"]["data"]["num_classes"] == 3
    assert (record["seed"], record["versions"]["detectron2"]) == (0, "0.6")
    steps = record["config"]["train"]["max_iter"]
    assert [row["iteration"] + 1 for row in rows if "val/AP" in row] == [steps // 2, steps]
    assert all({"total_loss", "lr"} <= row.keys() for row in rows)
    assert list(trained.glob("tensorboard/events.*"))


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        (["train.max_iter=7", "train.epochs=3"], 7),
        (["train.max_iter=None", "train.epochs=3"], 3 * 60 * 4 // 2),
    ],
)
def test_the_length_of_a_run(settings, steps, scenes):
    cfg = quick_config("dcedet/aitodv2_r50_1x", scenes, "unused", *settings)
    cfg.data.train_split = "train"
    cfg = fitted(cfg).cfg
    assert cfg.train.max_iter == cfg.model.proposal_generator.anchor_matcher.alpha.max_iter == steps


@pytest.mark.trains
@pytest.mark.parametrize(("least_objects", "kept"), [(10, 30), (1000, 5)])
def test_the_best_weights_are_kept_across_a_resume_if_enough_objects_choose_them(
    least_objects, kept, few_scenes, tmp_path, monkeypatch
):
    monkeypatch.setattr("speckdet.training.prepare_data.LEAST_OBJECTS", least_objects)
    scores, seen, metrics = iter([10.0, 30.0, None, 20.0, 5.0]), {}, Evaluation.metrics.fget
    validate = hooks.KeepBest._validate

    def scripted(hook, weights):
        if (score := next(scores)) is None:
            raise KeyboardInterrupt
        seen[score] = {name: tensor.clone() for name, tensor in weights.items()}
        monkeypatch.setattr(Evaluation, "metrics", property(lambda e: metrics(e) | {"AP": score}))
        return validate(hook, weights)

    monkeypatch.setattr(hooks.KeepBest, "_validate", scripted)
    settings = (
        "dcn_yolo/lite",
        few_scenes,
        tmp_path,
        "train.validations=4",
        "train.checkpoint_minutes=0",
    )
    with pytest.raises(KeyboardInterrupt):
        train_config(quick_config(*settings))
    train_config(quick_config(*settings), resume=True)
    assert list(seen) == [10, 30, 20, 5]
    torch.testing.assert_close(read_model(tmp_path)[0], seen[kept], atol=0, rtol=0)


@pytest.mark.parametrize("preset", PRESETS)
def test_fine_tuning_onto_other_classes_and_bands(preset, runs, tmp_path, caplog):
    for place, name in enumerate("ab"):
        pixels, moved = (
            sets.noise(name, bands=5).astype("uint16"),
            Affine.translation(999 * place, 0),
        )
        sets.write_raster(tmp_path / f"data/{name}.tif", pixels, transform=sets.UTM @ moved)
        sets.write(tmp_path / f"data/{name}.txt", "0 0.5 0.5 0.2 0.2")
    source = runs(preset)
    with caplog.at_level("INFO", "speckdet"):
        train_config(
            quick_config(
                preset,
                tmp_path / "data",
                tmp_path / "run",
                f"train.init_checkpoint={source}",
                "optimizer.lr=0",
            )
        )
    assert (
        "from 3 bands to 5" in caplog.text
        and "starts afresh" in caplog.text
        and "Kept" in caplog.text
    )
    (old, _), (new, info) = read_model(source), read_model(tmp_path / "run")
    kept = [name for name in old if name.endswith("weight") and old[name].shape == new[name].shape]
    assert len(kept) >= len([name for name in old if name.endswith("weight")]) - 4 > 20 and all(
        old[name].equal(new[name]) for name in kept
    )
    assert (info.scaling.channels, info.resolution) == (5, pytest.approx(0.5, rel=0.01))
    assert len(json.loads((tmp_path / "run/run.json").read_text())["held_out"]["images"]) == 1
    with pytest.raises(SpeckDetError, match="3 band"):
        Detector.load(tmp_path / "run")(sets.noise(0))


@pytest.mark.parametrize(("depth", "suffix"), [(18, ".pth"), (50, ".safetensors")])
def test_imagenet_weights_give_torchvisions_features(depth, suffix, tmp_path):
    theirs = torchvision.models.get_model(f"resnet{depth}")
    theirs.layer1, theirs.bn1 = randomize(theirs.layer1), randomize(theirs.bn1)
    (torch.save if suffix == ".pth" else safetensors.torch.save_file)(
        theirs.state_dict(), tmp_path / f"w{suffix}"
    )
    ours, image = build_resnet(depth, ["res4"], freeze_at=1), torch.randn(1, 3, 64, 64)
    load_imagenet(ours, str(tmp_path / f"w{suffix}"))
    expected = torch.nn.Sequential(*list(theirs.children())[:7]).eval()(image)
    torch.testing.assert_close(ours.eval()(image)["res4"], expected, atol=1e-4, rtol=1e-4)


def test_imagenet_weights_of_another_depth_are_an_error(tmp_path):
    torch.save(torchvision.models.resnet34().state_dict(), tmp_path / "w.pth")
    with pytest.raises(SpeckDetError, match=r"does not fit the model.*left over"):
        load_imagenet(build_resnet(18, ["res3"]), str(tmp_path / "w.pth"))


def test_the_average_follows_the_latest_share_of_the_run():
    model = torch.nn.BatchNorm1d(1)
    average = WeightAverage(model, share=0.1)
    for step in range(1000):
        model.weight.data.fill_(step)
        average.update(step)
    assert average.weights["weight"].item() == pytest.approx(1000 / 1.1, rel=0.01)


@pytest.mark.parametrize("shape", [(16, 200), (200, 16), (8, 12)])
def test_orthogonalising_keeps_the_directions_and_evens_their_lengths(shape):
    matrix = torch.randn(shape) * torch.linspace(0.1, 1, shape[1]) * 1e-4
    result, zero = orthogonalise([matrix, torch.zeros(shape)])
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    lengths = (u.T @ result @ vh.T).diagonal()
    torch.testing.assert_close(u * lengths @ vh, result, atol=5e-3, rtol=0)
    assert 0.6 < lengths.min() <= lengths.max() < 1.25
    assert not zero.any()


def test_muon_fits_an_ill_conditioned_convolution():
    model, target = (
        torch.nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last) for _ in range(2)
    )
    inputs = torch.randn(32, 8, 6, 6) * torch.logspace(-1, 1, 8)[:, None, None]
    optimizer, losses = Muon(model, lr=0.03, weight_decay=0), []
    for rate in np.linspace(0.03, 0, 150):
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.zero_grad()
        losses.append((model(inputs) - target(inputs).detach()).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 1000


@pytest.mark.parametrize("exponent", range(-40, 7, 2))
def test_no_gradient_is_too_faint_to_orthogonalise(exponent):
    """A saturated gate's gradient is of low rank, and so small that its norm underflows."""
    (result,) = orthogonalise([torch.randn(64, 2) @ torch.randn(2, 16) * 10.0**exponent])
    assert torch.linalg.matrix_norm(result.nan_to_num(9, 9, 9), 2) < 1.25


def test_muon_under_a_loss_scaler_unscales_and_skips_an_overflow():
    plain, scaled = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
    scaled.load_state_dict(plain.state_dict())
    batch, scaler = torch.randn(16, 8), torch.amp.GradScaler("cpu")
    reference, optimizer = (Muon(model, lr=0.01, weight_decay=0.1) for model in (plain, scaled))
    for factor in (1, float("inf"), 1):
        optimizer.zero_grad()
        scaler.scale(factor * scaled(batch).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
    for _ in range(2):
        reference.zero_grad()
        plain(batch).square().mean().backward()
        reference.step()
    torch.testing.assert_close(scaled.state_dict(), plain.state_dict())
