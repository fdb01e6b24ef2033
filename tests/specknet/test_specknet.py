import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torchvision.ops import box_iou

from speckdet import SpeckDetError
from speckdet.config.building import build
from speckdet.config.loading import load_config
from speckdet.config.packaged import packaged_weights
from speckdet.data.synthetic import generate_scene
from speckdet.export.onnx_file import agree
from speckdet.export.stored_graphs import float_graph
from speckdet.fitting.objects import TrainingObjects
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.model_files.architecture import describe
from speckdet.model_files.lookup import find_model
from speckdet.model_files.model_file import load_model, save_model
from speckdet.model_files.stored_graph import BYTE_GRAPH, FLOAT_GRAPH, read_graphs
from speckdet.training import quantize
from speckdet.training.configured_model import model_as_configured
from speckdet.training.fine_tuning import fine_tune
from speckdet.training.fit_config import fit_model
from speckdet.training.run import train_config
from speckdet.training.starting_weights import load_backbone
from speckdet.training.trainer import Trainer
from specknet import SpeckLoss
from specknet.decoding import candidates
from specknet.loss import Objects
from specknet.shapes import Upright
from support.datasets import write_raster
from support.models import quick_config, spot_detector

#: A model with other widths than the default's.
NARROW = Path(__file__).parents[1] / "files/stored/specknet-2.safetensors"


@given(st.integers(0, 10**6))
def test_decoding_is_the_obvious_loops(seed):
    raw = torch.randn(5, 7, 6, generator=torch.Generator().manual_seed(seed)) * torch.tensor(
        [0.7, 0.7, 0.2, 0.2, 2, 2]
    ) + torch.tensor([0, 0, 1, 1, 0, 0])
    expected = []
    for y, x, k in (raw[..., 4:].sigmoid() >= 0.6).nonzero().tolist():
        around = [
            (i, j)
            for j in range(max(y - 1, 0), min(y + 2, 5))
            for i in range(max(x - 1, 0), min(x + 2, 7))
        ]
        boxes = torch.stack(
            [Upright().decode(raw[j, i], torch.tensor([i, j]), 4) for i, j in around]
        )
        iou = box_iou(boxes, boxes[around.index((x, y))][None])[:, 0]
        votes = (
            torch.stack([raw[j, i, 4 + k].sigmoid() for i, j in around]) ** 2 * iou * (iou > 0.6)
        )
        expected.append(
            [raw[y, x, 4 + k].sigmoid().item(), k, *(votes @ boxes / votes.sum()).tolist()]
        )
    boxes, scores, classes = candidates(raw, 4, Upright(), torch.tensor(0.6), 1000)
    np.testing.assert_allclose(
        torch.column_stack([scores, classes, boxes]), sorted(expected, reverse=True), atol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("side", [2, 5, 20, 55, 100, 256])
def test_the_loss_leads_free_outputs_to_an_object_of_any_size(side):
    box, strides = (
        torch.tensor([[150.3 - side / 2, 141 - side / 2, 150.3 + side / 2, 141 + side / 2]]),
        [4, 16],
    )
    objects = Objects(box, torch.tensor([1]), torch.tensor([0]), torch.ones(1))
    levels = [
        torch.tensor([0, 0, 0, 0, -4.0, -4]).repeat(1, 288 // s, 288 // s, 1).requires_grad_()
        for s in strides
    ]
    optimizer = torch.optim.Adam(levels, 0.1, betas=(0.8, 0.9))
    for rate in np.geomspace(0.2, 0.003, 150):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        sum(SpeckLoss()(levels, strides, Upright(), objects).values()).backward()
        optimizer.step()
    found = [
        candidates(level[0].detach(), s, Upright(), torch.tensor(0.5), 99)
        for level, s in zip(levels, strides)
    ]
    assert [len(scores) > 0 for _, scores, _ in found] == [side < 64, side >= 48]
    boxes, _, classes = (torch.cat(parts) for parts in zip(*found))
    assert box_iou(boxes, box).min() > 0.9 and set(classes.tolist()) == {1}


@pytest.mark.parametrize(
    ("longest", "images", "tall", "expected"),
    [
        (30, 900, 1, ([4], 96, 16, 0.5)),
        (256, 900, 1, ([4, 16], 384, 4, 0.5)),
        (15, 900, 2, ([4], 96, 16, 0)),
        (15, 20, 2, ([4], 96, 16, 0.5)),
    ],
)
def test_the_recipe_follows_the_data(longest, images, tall, expected):
    cfg = load_config("specknet/base")
    sides = np.repeat([[8, 8], [longest] * 2], [990, 10], axis=0) * [1, tall]
    fit_model(cfg, 80, 5, TrainingObjects(sides, np.arange(1000) // 990, images))
    crops = cfg.dataloader.crops
    assert (
        build(cfg.model).strides,
        crops.size,
        cfg.dataloader.batch_size,
        crops.augmentation.transpose,
    ) == expected


@pytest.mark.parametrize(
    ("classes", "tall", "expected"), [(8, 1, True), (9, 1, False), (1, 2, False)]
)
def test_filters_are_symmetric_for_few_classes_seen_from_above(classes, tall, expected):
    cfg, sides = load_config("specknet/base"), np.full((90, 2), 10) * [1, tall]
    fit_model(cfg, classes, 3, TrainingObjects(sides, classes=np.arange(90) % classes, images=900))
    assert cfg.model.backbone.symmetric is expected


@pytest.mark.parametrize(("sides", "share"), [((3, 3), 0.25), ((4, 12), 0.25), ((9, 9), 0)])
def test_only_the_tiniest_objects_get_a_plain_ending(sides, share):
    cfg = load_config("specknet/base")
    fit_model(cfg, 1, 3, TrainingObjects(np.array([sides] * 8 + [(30, 30)])))
    assert build(cfg.dataloader.crops.ending).length(crops=1000, objects=500) == 1000 * share


def test_a_fitted_setting_can_be_given():
    cfg = load_config("specknet/base", ["data.fit.crop_size=128", "data.fit.turning=0"])
    fit_model(cfg, 1, 3, TrainingObjects(np.full((9, 2), 10)))
    assert (cfg.dataloader.crops.size, cfg.dataloader.batch_size) == (128, 16)
    assert not cfg.model.backbone.symmetric


@pytest.mark.parametrize(("bands", "longest"), [(3, 20), (1, 20), (6, 200)])
def test_the_start_suits_any_bands_and_levels_and_stays_symmetric(bands, longest):
    cfg = load_config("specknet/base")
    fit_model(cfg, 2, bands, TrainingObjects(np.full((9, 2), longest)))
    model = build(cfg.model)
    load_backbone(model, cfg.train.backbone_weights)
    stored = load_file(packaged_weights()["specknet/start"])
    assert model.backbone.stages[2][0].weight.equal(stored["stages.2.0.weight"])
    model.backbone(torch.randn(2, bands, 64, 64))["p2"].square().sum().backward()
    gradient = model.backbone.stem.weight.grad
    assert gradient.any() and gradient[1].equal(gradient[0].rot90(1, (1, 2)))


def test_a_backbone_of_other_sizes_starts_from_scratch(caplog):
    cfg = load_config("specknet/base", ["model.backbone.stem_width=24"])
    fit_model(cfg, 1, 3, TrainingObjects(np.full((9, 2), 10)))
    model = build(cfg.model)
    before = deepcopy(model.state_dict())
    with caplog.at_level("INFO", "speckdet"):
        load_backbone(model, cfg.train.backbone_weights)
    torch.testing.assert_close(model.state_dict(), before)
    assert "starts from scratch" in caplog.text


@pytest.mark.trains
def test_fine_tuning_takes_the_sizes_of_its_model(few_scenes, tmp_path):
    start = [f"train.init_checkpoint={NARROW}", "optimizer.lr=0", "data.val_split=None"]
    train_config(quick_config("specknet/base", few_scenes, tmp_path, *start))
    old, new = (load_model(name)[0].backbone.stages[2][0].weight for name in (NARROW, tmp_path))
    assert old.shape == (16, 16, 3, 3) and new.equal(old)
    for source in (tmp_path, NARROW):
        model, _, _ = model_as_configured(load_config("specknet/base"), source, Trainer.build_model)
        assert model.backbone.stages[2][0].weight.equal(old)


@pytest.mark.parametrize(("before", "after"), [([4], [4, 16]), ([4, 16], [4])])
def test_fine_tuning_adds_or_drops_the_coarse_output(before, after, tmp_path):
    def made(strides):
        cfg = load_config("specknet/base", [f"data.fit.strides={strides}"])
        fit_model(cfg, 1, 3, TrainingObjects(np.full((9, 2), 10)))
        return build(cfg.model), spot_detector(architecture=describe(cfg.model)).info

    (old, old_info), (new, info) = made(before), made(after)
    save_model(tmp_path / "model.safetensors", old.state_dict(), old_info)
    fine_tune(new, info, tmp_path)
    assert new.strides == after and new.head.p2.weight.equal(old.head.p2.weight)
    assert new.backbone.narrow[1].weight.equal(old.backbone.narrow[1].weight)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer.weight_decay=0,1", "Muon does not accept"),
        ("optimizer.weight_decay=-1", "Invalid weight_decay"),
        ("data.fit.symmetric=Flase", "True or False"),
        ("train.backbone_weights=specknet/strat", "specknet/strat.*specknet/start"),
    ],
)
def test_a_mistyped_setting_is_named(override, message, few_scenes, tmp_path):
    with pytest.raises(SpeckDetError, match=message):
        train_config(quick_config("specknet/base", few_scenes, tmp_path, override))
    assert not (tmp_path / "run.json").exists()


@pytest.mark.trains
def test_fine_tuning_resumes_though_its_model_has_been_replaced(few_scenes, tmp_path):
    start, run = tmp_path / "start.safetensors", tmp_path / "run"
    arguments = (
        "specknet/base",
        few_scenes,
        run,
        f"train.init_checkpoint={start}",
        "data.val_split=None",
    )
    shutil.copy(NARROW, start)
    train_config(quick_config(*arguments))
    shutil.copy(find_model("airplanes"), start)
    train_config(quick_config(*arguments), resume=True)
    assert load_model(run)[0].backbone.stages[2][0].weight.shape == (16, 16, 3, 3)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["train.max_iter=1200"], 0.25),
        (["train.max_iter=10"], 0.5),
        (["train.max_iter=1200", "train.init_checkpoint=cars"], 0.05),
    ],
)
def test_weight_decay_follows_the_run(overrides, expected):
    assert build(load_config("specknet/base", overrides).optimizer.weight_decay) == expected


def test_the_stored_graph_gives_what_torch_does(runs):
    model, _ = load_model(runs("specknet/base"))
    stored, scene = (
        StoredNetwork(float_graph(model, 3), runs("specknet/base")),
        generate_scene(999, 320)[0],
    )
    tiles = [scene, scene[:77, :301], scene[:33, :1], scene.astype(np.float32)]
    expected = TorchNetwork(model, "cpu", mixed_precision=False)(tiles, 0.1)
    assert len(expected[0]) > 20 and all(map(agree, stored(tiles, 0.1), expected))


@pytest.mark.parametrize(("allowed", "graph"), [(100, BYTE_GRAPH), (-100, FLOAT_GRAPH)])
def test_8_bits_are_kept_only_if_they_cost_little(
    allowed, graph, runs, scenes, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(quantize, "MAX_AP_LOSS", allowed)
    validation = train_config(
        quick_config(
            "specknet/base",
            scenes,
            tmp_path,
            f"train.init_checkpoint={runs('specknet/base')}",
            "optimizer.lr=0",
        )
    )
    assert list(read_graphs(tmp_path / "model.safetensors")[0]) == [graph]
    scores = [
        cli("eval", tmp_path, "--data", scenes, "--json", *flag).json["AP"]
        for flag in ([], ["--float32"])
    ]
    assert (
        scores[0] == validation.metrics["AP"] == pytest.approx(scores[1], abs=3) and scores[0] > 20
    )


WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "detectron2", "omegaconf", "fvcore"]))
from speckdet.cli.main import main
print([main(command.split()) for command in sys.argv[1:]], file=sys.stderr)
"""


def test_running_a_model_needs_no_torch(runs, scenes, tmp_path):
    model = runs("specknet/base")
    write_raster(tmp_path / "a.tif", generate_scene(0)[0])
    commands = [
        f"predict {model} a.tif {scenes}/images/test --output map --format csv --format coco",
        "predict airplanes a.tif --output planes --format gpkg",
        f"eval {model} --data {scenes} --output scores --corruptions",
        f"check {scenes} --output coco",
        f"train --data {scenes} --output run",
        f"predict {runs('dcn_yolo/lite')} a.tif --output other",
    ]
    log = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, *commands],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    ).stderr
    assert log.endswith("[0, 0, 0, 0, 1, 1]\n") and log.count("needs the training install") == 2, (
        log
    )
