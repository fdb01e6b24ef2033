from copy import deepcopy

import pytest
import torch

from speckdet.training.muon import Muon
from specknet import PlainPyramid


def pyramid(**settings):
    return PlainPyramid(5, 8, [8, 12, 16, 16], [1, 1, 1, 1], [4, 16], down_kernel=4, **settings)


def take_steps(backbone):
    optimizer = Muon(backbone, 0.02, 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        maps = backbone(torch.randn(2, 5, 64, 64)).values()
        sum((own * torch.randn_like(own)).mean() for own in maps).backward()
        optimizer.step()


def asymmetry(backbone):
    """How much what each set of filters finds together changes, when the image is turned."""
    image = torch.randn(1, 5, 64, 64)
    batch = torch.cat([image.rot90(quarters, (2, 3)) for quarters in range(4)])
    with torch.no_grad():  # A batch of every direction gives a set's members the same statistics.
        sets = [own.unflatten(1, (-1, 4)).sum(2) for own in backbone(batch).values()]
    return max(float((s[1] - s[0].rot90(1, (1, 2))).abs().mean() / s.mean()) for s in sets)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_turned_image_gives_turned_features_after_training(layout):
    torch.manual_seed(0)
    backbone = deepcopy(pyramid(symmetric=True)).to(memory_format=layout)
    before = backbone.stem.weight.clone()
    take_steps(backbone)
    assert not torch.allclose(before, backbone.stem.weight, atol=1e-3)
    assert asymmetry(backbone) < 1e-3 and asymmetry(pyramid()) > 0.1


@pytest.mark.parametrize("symmetric", [True, False])
def test_loaded_weights_go_on_as_they_were_learned(symmetric):
    source, backbone = pyramid(symmetric=symmetric), pyramid(symmetric=True)
    take_steps(source)
    backbone.load_state_dict(source.state_dict())
    for own in (source, backbone):
        torch.manual_seed(1)
        take_steps(own)
    torch.testing.assert_close(backbone.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_widths_that_make_no_sets_are_refused():
    with pytest.raises(ValueError, match="divide by 4"):
        PlainPyramid(3, 8, [8, 10, 16], [1, 1, 1], symmetric=True)
