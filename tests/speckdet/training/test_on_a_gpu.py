"""Training, validation and `predict` on the stand-in device."""

import json

import numpy as np
import pytest
import torch

from speckdet import Detector, SpeckDetError
from speckdet.data.synthetic import generate_scene
from speckdet.inference.backends.onnx_runtime import import_onnxruntime
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import read_model
from speckdet.modeling.precision import native_half
from speckdet.training import loaders
from speckdet.training.checkpoint import checkpoints
from speckdet.training.trainer import Trainer
from support.datasets import write_raster
from support.models import PRESETS, quick_config
from support.stand_in_gpu import stand_in_gpu

pytestmark = pytest.mark.trains
ON_GPU = ["train.device=cuda", "dataloader.workers=0", "data.val_split=None"]
NARROW = {
    "dcedet/aitodv2_r50_1x": [
        "model.backbone.bottom_up.depth=18",
        "model.backbone.bottom_up.freeze_statistics=False",
        "model.backbone.out_channels=16",
        "model.roi_heads.box_head.fc_dims=[16,16]",
        "model.proposal_generator.batch_size_per_image=8",
        "model.roi_heads.batch_size_per_image=32",
    ],
    "dcn_yolo/aitod": ["model.backbone.bottom_up.width=0.125"],
}


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("specknet/base", 10),
        ("dcn_yolo/lite", 10),
        ("dcn_yolo/aitod", 10),
        ("dcedet/lite", 17),
        ("dcedet/aitodv2_r50_1x", 17),
    ],
)
def test_a_step_seldom_waits(name, most, few_scenes, tmp_path):
    """Each copy counts, and so does reading the losses, which here follows every step. The calls
    of NMS follow the number of proposals, and are left out.
    """
    counts = []

    class Counting(Trainer):
        def run_step(self):
            waits.clear()
            super().run_step()
            counts.append(sum(waits.values()) - waits["nms"])

    settings = [
        *ON_GPU,
        *NARROW.get(name, ()),
        "dataloader.batch_size=12",
        "train.max_iter=4",
        "train.log_period=1",
    ]
    cfg = quick_config(name, few_scenes, tmp_path, *settings, "dataloader.crops.size=96")
    with stand_in_gpu() as waits:
        trainer = Counting(cfg)
        trainer._hooks = trainer._hooks[:1]
        trainer.take_steps()
    assert 0 < min(counts[1:]) <= max(counts[1:]) <= most, (counts, waits)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_run_with_validation_logs_what_it_does_on_a_cpu(preset, few_scenes, tmp_path):
    def run(device):
        cfg = quick_config(
            preset,
            few_scenes,
            tmp_path / device,
            f"train.device={device}",
            "dataloader.workers=0",
            "train.log_period=3",
        )
        return Trainer(cfg).train(), read_metrics(tmp_path / device)

    with stand_in_gpu():
        evaluation, on_gpu = run("cuda")
    expected = run("cpu")[1]
    assert evaluation and [row.keys() for row in on_gpu] == [row.keys() for row in expected]
    assert [row["total_loss"] for row in on_gpu] == pytest.approx(
        [row["total_loss"] for row in expected], rel=0.02
    )


def test_predict_gives_the_cpus_map(trained, cli, tmp_path):
    scene = write_raster(tmp_path / "a.tif", generate_scene(999, 256)[0])

    def boxes(device):
        cli(
            "predict",
            trained,
            scene,
            "--output",
            tmp_path / device,
            "--device",
            device,
            "--float32",
            "--threshold=0.3",
        )
        features = json.loads((tmp_path / device / "a.geojson").read_text())["features"]
        return [feature["properties"]["box"] for feature in features]

    with stand_in_gpu():
        on_gpu = boxes("cuda")
    assert len(on_gpu) > 5
    np.testing.assert_allclose(on_gpu, boxes("cpu"), atol=0.01)


def short_of_memory(model, most_pixels):
    def check(_, inputs):
        if inputs[0][:, 0].numel() > most_pixels:
            raise torch.OutOfMemoryError

    model.backbone.register_forward_pre_hook(check)


def test_out_of_memory_in_training_takes_the_batch_in_parts(few_scenes, tmp_path, caplog):
    def weights(name, most_pixels, *settings):
        cfg = quick_config(
            "dcn_yolo/lite",
            few_scenes,
            tmp_path / name,
            "dataloader.batch_size=6",
            "data.val_split=None",
            *settings,
        )
        trainer = Trainer(cfg)
        short_of_memory(trainer.model, most_pixels)
        trainer.train()
        return read_model(tmp_path / name)[0]

    torch.testing.assert_close(weights("a", 2 * 64**2), weights("b", np.inf, "train.accumulate=3"))
    assert "now taken in 3 parts" in caplog.text
    with pytest.raises(SpeckDetError, match="even for one image"):
        weights("c", 100)


def test_out_of_memory_in_inference_takes_fewer_and_smaller_tiles(runs, caplog):
    image = generate_scene(999, 400)[0]
    expected = Detector.load(runs("specknet/base"), "cpu", False)
    with stand_in_gpu():
        detector = Detector.load(runs("specknet/base"), "cuda", False)
        short_of_memory(detector.network._network.model, 200**2)
        found = detector(image, tile=256, threshold=0.5)
        short_of_memory(detector.network._network.model, 10)
        with pytest.raises(SpeckDetError, match="smallest tile"):
            detector(image)
    rows, _, iou = (expected := expected(image, threshold=0.5)).overlaps(found)
    assert len(set(rows[iou > 0.8])) > 0.9 * max(len(expected), len(found)) > 20
    assert "fewer tiles" in caplog.text and "tiles of 160 px" in caplog.text


def test_a_run_that_diverges_between_readings_keeps_its_last_good_checkpoint(few_scenes, tmp_path):
    class Spoiled(Trainer):
        def run_step(self):
            if self.iter == 4:
                next(self.model.parameters()).data.fill_(torch.nan)
            super().run_step()

    settings = [*ON_GPU, "train.max_iter=30", "+train.checkpointer.period=2"]
    with stand_in_gpu(), pytest.raises(SpeckDetError, match=r"diverged at step 6.*0000004"):
        Spoiled(quick_config("dcn_yolo/lite", few_scenes, tmp_path, *settings)).train()
    assert checkpoints(tmp_path)[-1].stem.endswith("4")


@pytest.mark.parametrize(
    ("name", "capability", "expected"),
    [
        ("NVIDIA GeForce GTX 1660 Ti", (7, 5), None),
        ("Quadro T2000", (7, 5), None),
        ("NVIDIA T600", (7, 5), None),
        ("Tesla T4", (7, 5), torch.float16),
        ("NVIDIA GeForce RTX 2080", (7, 5), torch.float16),
        ("NVIDIA GeForce GTX 1080", (6, 1), None),
        ("NVIDIA H100", (9, 0), torch.bfloat16),
    ],
)
def test_cards_that_fail_in_float16_get_float32(name, capability, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    assert native_half(torch.device("cuda")) == expected


@pytest.mark.parametrize(
    ("cores", "gpus", "workers"), [(2, 1, 1), (8, 1, 7), (32, 4, 7), (96, 1, 12)]
)
def test_the_workers_follow_the_cores(cores, gpus, workers, monkeypatch):
    monkeypatch.setattr(loaders, "usable_cores", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(gpus))
    assert [loaders.default_workers(torch.device(d)) for d in ("cuda", "cpu")] == [workers, 0]


def test_onnx_runtimes_fall_back_is_said_and_leaves_the_json_clean(
    runs, cli, tmp_path, monkeypatch
):
    cli("export", runs("dcn_yolo/lite"), "--output", tmp_path / "a.onnx")
    runtime = import_onnxruntime()
    session = runtime.InferenceSession

    def falling_back(content, options, providers):
        print("EP Error. Falling back to CPUExecutionProvider")  # noqa: T201
        return session(content, options, providers[-1:])

    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(runtime, "InferenceSession", falling_back)
    scene = write_raster(tmp_path / "a.tif", generate_scene(999)[0])
    result = cli("predict", tmp_path / "a.onnx", scene, "--output", tmp_path / "out", "--json")
    assert result.json["failed"] == 0 and "could not start on the GPU" in result.err
