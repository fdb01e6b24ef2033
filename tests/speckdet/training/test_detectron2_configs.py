"""Detectron2's own models, loaders and sets here, and our models in its own way of working."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
import torch
import torchvision
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import LazyConfig, instantiate
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    build_detection_test_loader,
    build_detection_train_loader,
)
from detectron2.engine import SimpleTrainer, hooks
from detectron2.evaluation import inference_on_dataset
from safetensors.torch import load_file

from speckdet import Detector, SpeckDetError
from speckdet.config.loading import load_config
from speckdet.config.packaged import packaged_weights
from speckdet.data.catalog import register
from speckdet.evaluation.evaluator import AITODEvaluator
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.model_files.model_file import load_model, read_model
from speckdet.profiling import untrained_model
from speckdet.training.plan import fitted_model
from speckdet.training.trainer import Trainer
from support import stock
from support.models import PRESETS, QUICK, fitted, quick_config, training_input

pytestmark = pytest.mark.trains


def table(out):
    """The printed table of APs."""
    lines = [line.split() for line in out.splitlines()]
    header, row = next(pair for pair in pairwise(lines) if "APvt" in pair[0])
    return dict(zip(header, row[1:]))


@pytest.mark.parametrize("model", ["retinanet", "fcos", "cascade_rcnn"])
def test_a_model_of_the_zoo_trains_scores_and_predicts(model, coco, train_net, cli, tmp_path):
    config = stock.write_config(tmp_path / "c.py", model, coco, tmp_path / "run")
    assert "report.html" in train_net(config).out and (tmp_path / "run/report.html").exists()
    assert "AP50" in table(train_net(config, "--eval-only").out)
    image = next(coco.glob("images/val/*.png"))
    cli("predict", tmp_path / "run", image, "--threshold=0", "--output", tmp_path / "out")

    network, info = load_model(tmp_path / "run")
    assert info.channel_order == "BGR" and len(info.classes) == 3
    mapped = DatasetMapper(False, augmentations=[], image_format="BGR")({"file_name": str(image)})
    with torch.no_grad():
        expected = network.eval()([mapped])[0]["instances"].scores[:20]
    found = Detector.load(tmp_path / "run", "cpu", mixed_precision=False)(image, threshold=0)
    assert len(expected) == 20 and found.scores[:20] == pytest.approx(expected.numpy(), abs=1e-4)


def test_crops_reach_a_model_in_its_own_order(coco, tmp_path):
    config = stock.write_config(tmp_path / "c.py", "retinanet", coco, tmp_path / "run")
    blue_first, red_first = (
        next(iter(Trainer.build_train_loader(load_config(config, [f"model.input_format={order}"]))))
        for order in ("BGR", "RGB")
    )
    assert not red_first[0]["image"].equal(blue_first[0]["image"])
    assert red_first[0]["image"].flip(0).equal(blue_first[0]["image"])


def test_detectron2s_own_dataloader(coco, train_net, tmp_path):
    config = stock.write_config(
        tmp_path / "c.py", "retinanet", coco, tmp_path / "run", stock.THEIR_LOADER
    )
    assert "at 1.5 times their size (as the mapper" in train_net(config).err
    assert (tmp_path / "run/report.html").exists() and read_model(tmp_path / "run")[1].zoom == 1.5
    assert '"bbox/AP"' in (tmp_path / "run/metrics.json").read_text()  # from its COCOEvaluator
    assert "Resuming after step 3" in train_net(config, "--resume").err


def test_a_loader_of_the_users_never_gets_what_is_held_out(coco, tmp_path):
    more = "del dataloader.test, dataloader.evaluator"
    config = stock.write_config(
        tmp_path / "c.py", "retinanet", coco, tmp_path / "run", stock.THEIR_LOADER, more
    )
    trainer = Trainer(load_config(config))
    seen = {item["file_name"] for _, batch in zip(range(60), trainer.data_loader) for item in batch}
    train, val, *_ = trainer.data.split
    assert val and seen == {str(sample.path) for sample in train}


def test_eval_only_builds_the_configs_model(runs, scenes, train_net, cli, tmp_path, monkeypatch):
    for kind in ("images", "labels"):  # No training split.
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "val").symlink_to(scenes / kind / "val")
    (tmp_path / "classes.txt").symlink_to(scenes / "classes.txt")
    run = runs("specknet/base")
    settings = ["--eval-only", f"data.source={tmp_path}", f"train.init_checkpoint={run}"]
    plain = train_net("specknet/base", *settings, "train.mixed_precision=False").out
    assert table(plain) == table(cli("eval", run, "--data", scenes, "--float32").out)

    scored = []
    monkeypatch.setattr(
        "speckdet.training.final_model.TorchNetwork",
        lambda model, *options: scored.append(model) or TorchNetwork(model, *options),
    )
    changes = {"score_threshold": 0.9, "nms_threshold": 0.99, "max_detections": 1}
    train_net("specknet/base", *settings, *(f"model.{k}={v}" for k, v in changes.items()))
    assert {name: getattr(scored[0], name) for name in changes} == changes


def test_a_fitted_model_comes_with_its_starting_weights(scenes):
    node = fitted_model("specknet/base", str(scenes))
    node.nms_threshold = 0.4
    model = instantiate(node)
    start = load_file(packaged_weights()["specknet/start"])
    assert model.backbone.stem.weight.equal(start["stem.weight"]) and model.nms_threshold == 0.4


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_trains_under_autocast_of_the_whole_model(preset, storage):
    """As in Detectron2's AMPTrainer."""
    model = untrained_model(load_config(preset), 3).train()
    with torch.autocast("cpu", torch.bfloat16):
        loss = sum(model([training_input(6, seed=seed) for seed in (0, 1)]).values())
    loss.backward()
    assert loss.isfinite() and all(p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize("preset", ["dcedet/lite", "dcn_yolo/lite"])
def test_our_model_in_detectron2s_own_loop(preset, runs, scenes, cli, tmp_path):
    cli("export", runs(preset), "--output", tmp_path / "start.pth")
    assert register("own", scenes) == ["own_train", "own_val", "own_test"]
    model = instantiate(fitted_model(preset, "own_train", "train.max_iter=3"))
    DetectionCheckpointer(model).load(str(tmp_path / "start.pth"))
    mappers = [DatasetMapper(mode, augmentations=[], image_format="RGB") for mode in (True, False)]
    loader = build_detection_train_loader(
        DatasetCatalog.get("own_train"), mapper=mappers[0], total_batch_size=2
    )
    optimizer = torch.optim.SGD(model.parameters(), 1e-5)
    SimpleTrainer(model, loader, optimizer).train(0, 3)
    DetectionCheckpointer(model, str(tmp_path)).save("final")
    loader = build_detection_test_loader(DatasetCatalog.get("own_val"), mapper=mappers[1])
    theirs = inference_on_dataset(model, loader, AITODEvaluator("own_val"))["bbox"]

    flags = ["--config-file", preset, "--data", scenes, "--float32", "--json"]
    ours = cli("eval", tmp_path / "final.pth", *flags).json
    assert ours["AP"] > 10
    for key in ("AP", "AP50", "AR1500", "oLRP"):
        assert theirs[key] == pytest.approx(ours[key], abs=0.02)
    assert "--config-file" in cli("eval", tmp_path / "final.pth", "--data", scenes, status=1).err


def test_a_run_with_overrides_and_a_block_of_its_own_scores_alike_everywhere(
    runs, scenes, cli, tmp_path
):
    config = tmp_path / "mine.py"
    config.write_text(
        "import specknet, torch\nfrom speckdet.config.loading import load_config\n"
        "class Mine(specknet.SpeckNet):\n"
        "    def __init__(self, part, **rest): super().__init__(**rest); self.part = part()\n"
        "globals().update(load_config('specknet/base'))\n"
        "model.update(_target_=Mine, part=torch.nn.Identity)\n"
    )
    run, onnx = tmp_path / "run", tmp_path / "mine.onnx"
    overrides = [f"train.init_checkpoint={runs('specknet/base')}", "model.max_detections=5"]
    flags = ["--data", scenes, "--json"]
    trained = cli("train", config, *flags, "--output", run, *QUICK, *overrides).json["validation"]
    assert "--config-file" in cli("eval", run, "--data", scenes, status=1).err
    assert "Mine is not" in cli("eval", run, *flags, "--config-file=specknet/base", status=1).err
    cli(
        "predict", run, scenes / "images/val", "--output", tmp_path / "out", "--config-file", config
    )
    cli("export", run, "--output", onnx, "--config-file", config)
    configured = cli("eval", run, *flags, "--float32", "--config-file", config).json
    exported = cli("eval", onnx, *flags).json
    assert 0 < trained["AP"] < cli("eval", runs("specknet/base"), *flags).json["AP"] - 5
    assert [configured["AP"], exported["AP"]] == pytest.approx([trained["AP"]] * 2, abs=0.02)


def test_detectron2s_keys_are_the_same_settings(scenes, tmp_path):
    theirs = [
        "dataloader.train.total_batch_size=6",
        "train.amp.enabled=true",
        "train.eval_period=3",
    ]
    cfg = quick_config(
        "dcn_yolo/lite", scenes, tmp_path, *theirs, "dataloader.workers=0", "train.max_iter=7"
    )
    assert (cfg.dataloader.batch_size, cfg.model.loss.scale) == (6, 6)
    assert cfg.train.mixed_precision and cfg.dataloader.train.num_workers == 0
    Trainer(cfg).train()
    rows = map(json.loads, (tmp_path / "metrics.json").read_text().splitlines())
    assert [row["iteration"] for row in rows if "val/AP" in row] == [2, 5, 6]


def test_a_wrong_number_of_classes_is_refused(coco, tmp_path):
    config = stock.write_config(tmp_path / "c.py", "fcos", coco, tmp_path / "run")
    with pytest.raises(SpeckDetError, match="num_classes is 5, but the data has 3"):
        fitted(load_config(config, ["model.num_classes=5"]))


def test_the_example_has_all_that_lazyconfig_train_net_takes(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my-data").symlink_to(scenes)
    cfg = LazyConfig.load(str(Path(__file__).parents[3] / "tools/lazyconfig_example.py"))
    assert cfg.model.backbone_weights == "timm/resnet18.a1_in1k"
    torch.save(torchvision.models.resnet18().state_dict(), "resnet.pth")
    cfg = LazyConfig.apply_overrides(cfg, ["model.backbone_weights=resnet.pth", "train.device=cpu"])
    LazyConfig.save(cfg, "config.yaml")

    model = cfg.optimizer.params.model = instantiate(cfg.model)
    trainer = SimpleTrainer(model, instantiate(cfg.dataloader.train), instantiate(cfg.optimizer))
    saving = hooks.PeriodicCheckpointer(DetectionCheckpointer(model, "."), **cfg.train.checkpointer)
    trainer.register_hooks([hooks.LRScheduler(scheduler=instantiate(cfg.lr_multiplier)), saving])
    trainer.train(0, 2)
    loader, evaluator = instantiate(cfg.dataloader.test), instantiate(cfg.dataloader.evaluator)
    assert "APvt" in inference_on_dataset(model, loader, evaluator)["bbox"]
    assert (tmp_path / "model_final.pth").exists()
