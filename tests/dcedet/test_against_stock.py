"""The baselines are stock Detectron2's, and a GPU's large batches are safe for them."""

import against_stock
import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision

from dcedet import build_resnet
from speckdet.config.loading import load_config
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.profiling import untrained_model
from speckdet.training.starting_weights import load_imagenet


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    torch.manual_seed(0)
    safetensors.torch.save_file(torchvision.models.resnet18().state_dict(), path)
    return path


@pytest.mark.trains
@pytest.mark.parametrize("name", against_stock.CONFIGS)
def test_a_batch_of_eight_gives_what_stock_detectron2_gives(name, scenes, resnet18):
    narrow = ["model.backbone.bottom_up.depth=18", "model.backbone.out_channels=64"]
    narrow += [f"train.backbone_weights={resnet18}"]
    if name.startswith("dcn_yolo"):
        narrow = ["model.backbone.bottom_up.width=0.125"]
    cfg = against_stock.configure(name, str(scenes), *narrow, "dataloader.crops.size=64")
    if "retinanet" in name:
        cfg.model.backbone.top_block.in_channels = 512
    heads = cfg.model.get("roi_heads", {})
    for head in heads.get("box_heads") or ([heads.box_head] if heads else []):
        head.fc_dims = [16, 16]
        cfg.model.proposal_generator.post_nms_topk = [200, 50]
        heads.batch_size_per_image = 64
    gaps = against_stock.compare(cfg)
    assert gaps.pop("detections") < 0.05
    assert max(gaps.values()) < 1e-3, gaps


@pytest.mark.parametrize(
    "name", ["faster_rcnn_aitodv2_r50_1x", "baselines/cascade_rcnn", "aitodv2_r50_plus"]
)
def test_no_pass_overflows_the_32_bit_count_of_roi_align(name):
    """A large GPU is handed 205 images of 320 x 256 px at once."""
    cfg = load_config(f"dcedet/{name}", ["model.backbone.bottom_up.depth=18"])
    model = untrained_model(cfg, 3)
    passes = []
    model.forward = lambda batch: passes.append(len(batch)) or []
    TorchNetwork(model, "cpu")([np.zeros((8, 8, 3), np.uint8)] * 205, 0)
    pooled_per_image = cfg.model.proposal_generator.post_nms_topk[1] * 256 * 7 * 7
    assert sum(passes) == 205
    assert 2**28 < max(passes) * pooled_per_image < 2**31


@pytest.mark.parametrize("bands", [1, 2, 5])
def test_imagenet_filters_answer_grey_alike_in_any_number_of_bands(bands, resnet18):
    grey = torch.randn(1, 1, 32, 32)
    answers = []
    for count in (3, bands):
        resnet = build_resnet(18, ["res2"], count, freeze_at=2)
        load_imagenet(resnet, str(resnet18))
        answers.append(resnet(grey.expand(-1, count, -1, -1))["res2"])
    torch.testing.assert_close(*answers, atol=1e-4, rtol=1e-4)
