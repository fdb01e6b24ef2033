"""What both detectors promise."""

import pytest
import torch

from speckdet.config.loading import load_config
from speckdet.config.packaged import packaged_configs
from speckdet.data.synthetic import generate_scene
from speckdet.model_files.model_file import load_model
from speckdet.modeling import devices
from speckdet.modeling.folding import fold_norms
from speckdet.modeling.precision import accelerate, native_half
from speckdet.profiling import untrained_model
from support.models import PRESETS, training_input

CPU = torch.device("cpu")


def inputs(*sizes):
    images = [
        generate_scene(900 + i, max(size))[0][: size[0], : size[1]] for i, size in enumerate(sizes)
    ]
    return [{"image": torch.tensor(image).permute(2, 0, 1)} for image in images]


@torch.no_grad()
def confident(model, batch):
    results = [output["instances"] for output in model.eval()(batch)]
    kept = [result[result.scores > 0.2] for result in results]
    assert sum(map(len, kept)) > 5
    return [(result.pred_boxes.tensor, result.scores, result.pred_classes) for result in kept]


def test_an_image_gives_the_same_alone_as_in_a_batch(trained):
    model, batch = load_model(trained)[0], inputs((150, 121), (150, 121), (256, 256), (130, 190))
    alone = [confident(model, [item])[0] for item in batch]
    torch.testing.assert_close(confident(model, batch), alone, atol=1e-3, rtol=0)


def test_folding_changes_no_detection(trained):
    model, batch = load_model(trained)[0], inputs((192, 160))
    expected = confident(model, batch)
    fold_norms(model)
    accelerate(model, CPU, None)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in model.modules())
    torch.testing.assert_close(confident(model, batch), expected, atol=1e-3, rtol=0)


def test_mixed_precision_leaves_far_boxes_exact(trained):
    model, _ = load_model(trained)
    item = {"image": torch.cat([tile["image"] for tile in inputs(*[(64, 128)] * 9)], dim=2)}
    ((exact, _, _),) = confident(model, [item])
    accelerate(model, CPU, torch.bfloat16)
    ((mixed, _, _),) = confident(model, [item])
    errors = torch.cdist(exact, mixed, p=float("inf")).amin(dim=1)[exact[:, 0] > 512]
    assert 0 < errors.median() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("half", [None, torch.bfloat16])
@pytest.mark.parametrize("objects", [(0, 0), (2000, 0), (3,)])
def test_any_batch_trains_every_parameter(preset, half, objects, storage):
    model = untrained_model(load_config(preset, ["train.max_iter=10"]), 3).train()
    accelerate(model, CPU, half)
    loss = sum(model([training_input(count) for count in objects]).values())
    loss.backward()
    assert loss.isfinite()
    # DDP waits for ever on a parameter that one process leaves without a gradient.
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(
    "name", ["dcedet/aitodv2_r50_plus", "dcn_yolo/aitodv2_plus", "specknet/large"]
)
@pytest.mark.trains
def test_the_full_size_presets_train_every_parameter(name, storage):
    model = untrained_model(load_config(name), 8).train()
    accelerate(model, CPU, None)
    sum(model([training_input(9, seed=seed) for seed in range(2)]).values()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(
    ("width", "training", "half", "channels_last"),
    [
        (256, True, None, False),
        (256, False, None, True),
        (256, True, torch.bfloat16, True),
        (128, True, None, True),
    ],
)
def test_only_wide_float32_training_keeps_the_plain_layout(width, training, half, channels_last):
    model = torch.nn.ModuleDict({"backbone": torch.nn.Conv2d(4, width, 3)}).train(training)
    accelerate(model, CPU, half)
    assert model.backbone.weight.is_contiguous() != channels_last


@pytest.mark.cuda
@pytest.mark.parametrize("name", packaged_configs())
def test_every_config_steps_on_a_gpu(name, storage):
    model, gpu = (
        untrained_model(load_config(name, ["train.max_iter=10"]), 3).train(),
        torch.device("cuda"),
    )
    for key, parameter in model.state_dict().items():
        if "res" in key and key.endswith("conv3.norm.weight"):
            parameter.fill_(0.1)  # Fixed statistics expect trained weights.
    accelerate(model, gpu, native_half(gpu))
    loss = sum(model([training_input(50, size=256, seed=seed) for seed in range(2)]).values())
    loss.backward()
    assert loss.isfinite()


def test_an_unusable_gpu_is_mentioned(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "gpu_is_visible", lambda: True)
    assert devices.choose_device() == CPU
    assert "can't use it" in caplog.text


def test_each_process_under_torchrun_has_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    chosen = [str(devices.choose_device(name)) for name in ("auto", "cuda", "cuda:1", "cpu")]
    assert chosen == ["cuda:2", "cuda:2", "cuda:1", "cpu"]


def test_precision_replaces_no_method_and_ends_with_the_backbone():
    model = untrained_model(load_config("dcn_yolo/lite"), 3).eval()
    accelerate(model, CPU, torch.bfloat16)
    accelerate(model, CPU, torch.bfloat16)
    assert "forward" not in vars(model.backbone)
    assert {map.dtype for map in model.backbone(torch.zeros(1, 3, 32, 32)).values()} == {
        torch.float32
    }
    with pytest.raises(RuntimeError, match="channels"):
        model.backbone(torch.zeros(1, 5, 32, 32))
    assert not torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize("preset", PRESETS)
def test_mixed_precision_gives_sound_gradients_at_a_presets_crop_size(preset, storage):
    model = untrained_model(load_config(preset, ["train.max_iter=10"]), 3).train()
    accelerate(model, CPU, torch.bfloat16)
    sum(model([training_input(3, size=128, seed=seed) for seed in range(2)]).values()).backward()
    assert all(p.grad.abs().max() < 1e3 for p in model.parameters())
