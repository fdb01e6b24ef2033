import json
from copy import deepcopy
from functools import cache

import pytest
import torch
from omegaconf import OmegaConf

from speckdet.config.building import build, resolved
from speckdet.config.loading import common, completed, load_config, set_text
from speckdet.config.packaged import packaged_configs
from speckdet.errors import SpeckDetError
from speckdet.model_files.architecture import describe, revive
from speckdet.profiling import untrained_model


@cache
def packaged(name):
    return load_config(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", packaged_configs())
def test_every_config_builds_and_fits_in_a_model_file(name, monkeypatch):
    for start in ("kaiming_normal_", "kaiming_uniform_"):  # On "meta" they only take time.
        monkeypatch.setattr(torch.nn.init, start, lambda tensor, **_: tensor)
    cfg = deepcopy(packaged(name))
    cfg.train.max_iter = 100
    with torch.device("meta"):
        model = untrained_model(cfg, 8)
        again = build(revive(json.loads(json.dumps(describe(cfg.model)))))
    assert repr(again) == repr(model)
    assert 0 < build(cfg.lr_multiplier)(0.5) <= 1


@pytest.mark.slow
def test_no_two_configs_are_the_same():
    described = {json.dumps(describe(packaged(name))) for name in packaged_configs()}
    assert len(described) == len(packaged_configs())


def test_a_change_to_one_config_reaches_no_other():
    expected = describe(load_config("dcedet/lite"))
    for cfg in (
        load_config("dcedet/lite"),
        common("base"),
        completed(OmegaConf.create({}, flags={"allow_objects": True})),
    ):
        cfg.dataloader.crops.augmentation.flip_horizontal = 0.1
        cfg.data.pixel_mean[0] = 0
    assert describe(load_config("dcedet/lite")) == expected


@pytest.mark.parametrize(
    ("override", "value"),
    [
        ("optimizer.lr=1e-3", 0.001),
        ("data.bands=[3, 2,1]", [3, 2, 1]),
        ("data.bands=3,2,1", [3, 2, 1]),
        ("train.mixed_precision=false", False),
        ("data.val_split=null", None),
        ("data.val_split=2024", "2024"),
        ("train.output_dir=runs/größe [v2] (a=b)", "runs/größe [v2] (a=b)"),
        ("train.output_dir=C:\\runs\\new", "C:\\runs\\new"),
        ("model.proposal_generator.in_features=[p2,p3]", ["p2", "p3"]),
    ],
)
def test_values_as_people_type_them(override, value):
    node = load_config("dcedet/lite", [override])
    for key in override.partition("=")[0].split("."):
        node = node[key]
    assert resolved(node) == value


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("lr=0.1", "Did you mean optimizer.lr"),
        ("gscem.group.kernels=[3,3,3,3]", "Did you mean model.backbone.enhance.group.kernels"),
        ("optimizer.lr=0,01", "takes a number"),
        ("train.epochs", "key=value"),
    ],
)
def test_a_mistyped_override_is_an_error(override, message):
    with pytest.raises(SpeckDetError, match=message):
        load_config("dcedet/lite", [override])


def test_a_path_is_never_interpolated():
    cfg = load_config("dcedet/lite")
    set_text(cfg, "data.source", "a\\${b}/${c")
    assert cfg.data.source == "a\\${b}/${c"


def test_a_mistyped_name():
    with pytest.raises(SpeckDetError, match="Did you mean dcedet/lite"):
        load_config("dcedet/light")
