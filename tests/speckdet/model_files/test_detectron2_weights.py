import os
import pickle

import numpy as np
import pytest
import timm
import torch
from detectron2.modeling.backbone import BasicStem, ResNet
from omegaconf import ListConfig
from safetensors.torch import save_file
from torch import nn

from dcedet import TimmBackbone
from dcedet.backbone.timm import use_timm
from speckdet import SpeckDetError
from speckdet.config.loading import load_config
from speckdet.model_files.detectron2_weights import read_weights
from speckdet.profiling import untrained_model
from speckdet.training.fine_tuning import fine_tune
from speckdet.training.starting_weights import load_imagenet
from support.models import training_input


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("suffix", [".pkl", ".pth"])
def test_a_file_that_would_run_code_is_refused(suffix, tmp_path):
    content = {"model": {"a": np.ones(2), "b": Trap(tmp_path / "ran")}, "__author__": "x"}
    with (tmp_path / f"w{suffix}").open("wb") as file:
        (pickle.dump if suffix == ".pkl" else torch.save)(content, file)
    with pytest.raises(SpeckDetError, match="could run code"):
        read_weights(str(tmp_path / f"w{suffix}"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 4, 5, "pth"])
def test_what_fits_is_loaded_and_the_rest_is_named(protocol, tmp_path, caplog):
    model = nn.ModuleDict({name: nn.Linear(2, 2, bias=False) for name in ("same", "other", "new")})
    weights = {"same.weight": np.eye(2), "other.weight": np.eye(3), "old.weight": np.eye(2)}
    if protocol == "pth":
        beside = {"best": np.float64(1), "milestones": ListConfig([1, 2])}
        tensors = {name: torch.tensor(values) for name, values in weights.items()}
        torch.save({"model": tensors, "trainer": beside}, path := tmp_path / "w.pth")
    else:
        content = {"model": weights, "__author__": "Detectron2 Model Zoo"}
        (path := tmp_path / "w.pkl").write_bytes(pickle.dumps(content, protocol))
    with caplog.at_level("INFO", "speckdet"):
        fine_tune(model, None, str(path))
    assert model["same"].weight.tolist() == [[1, 0], [0, 1]]
    for line in ("1 of the model's 3", "not loaded: other (1)", "file: new (1)", "model: old (1)"):
        assert line in caplog.text


def test_caffe2s_names_reach_a_resnet(tmp_path):
    resnet = ResNet(BasicStem(norm="FrozenBN"), ResNet.make_default_stages(50, norm="FrozenBN")[:1])
    blobs = {"conv1_w": np.ones((64, 3, 7, 7), "f"), "res2_0_branch2a_bn_s": np.full(64, 3, "f")}
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps(blobs | {"conv1_w_momentum": np.ones(1)}, 2))
    fine_tune(nn.ModuleDict({"backbone": resnet}), None, str(tmp_path / "R-50.pkl"))
    assert resnet.stem.conv1.weight.eq(1).all() and resnet.res2[0].conv1.norm.weight.eq(3).all()


@pytest.mark.parametrize("name", ["convnext_atto", "mobilenetv3_small_050"])
def test_a_timm_backbone_under_the_fpn(name, storage, tmp_path):
    cfg, theirs = load_config("dcedet/lite", ["train.max_iter=9"]), timm.create_model(name)
    use_timm(cfg.model, name)
    model = untrained_model(cfg, 3)
    save_file(theirs.state_dict(), tmp_path / "w.safetensors")
    load_imagenet(model, str(tmp_path / "w.safetensors"))
    assert next(model.backbone.bottom_up.parameters()).equal(next(theirs.parameters()))
    sum(model([training_input(5), training_input(5, seed=1)]).values()).backward()
    assert not [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None]


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18", "local-dir:/", "nonesuch"])
def test_a_name_in_a_model_file_is_never_an_address(name):
    with pytest.raises(ValueError, match="timm has no network"):
        TimmBackbone(name)
