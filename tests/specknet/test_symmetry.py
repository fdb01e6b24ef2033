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


def asymmetry(backbone, move, members):
    """How much what each set of filters finds together changes, when the image is moved."""
    image = torch.randn(1, 5, 64, 64)
    batch = torch.cat([move(image), image, move(move(image)), move(move(move(image)))])
    with torch.no_grad():  # A batch of every direction gives each member the same statistics.
        sets = [own.unflatten(1, (-1, members)).sum(2) for own in backbone(batch).values()]
    return max(float((own[0] - move(own[1])).abs().mean() / own.mean()) for own in sets)


def turned(tensor):
    return tensor.rot90(1, (-2, -1))


def mirrored(tensor):
    return tensor.flip(-1)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("turning", "move", "other", "members"), [(0.5, turned, mirrored, 4), (0, mirrored, turned, 2)]
)
def test_a_moved_image_gives_moved_features_after_training(turning, move, other, members, layout):
    torch.manual_seed(0)
    backbone = pyramid(symmetric=True, turning=turning).to(memory_format=layout)
    before = backbone.stem.weight.clone()
    take_steps(backbone)
    assert not torch.allclose(before, backbone.stem.weight, atol=1e-3)
    assert asymmetry(backbone, move, members) < 1e-3 < 0.1 < asymmetry(backbone, other, members)


@pytest.mark.parametrize("symmetric", [True, False])
def test_loaded_weights_go_on_as_they_were_learned(symmetric):
    source, backbone = pyramid(symmetric=symmetric, turning=1), pyramid(symmetric=True, turning=1)
    take_steps(source)
    backbone.load_state_dict(source.state_dict())
    for own in (source, backbone):
        torch.manual_seed(1)
        take_steps(own)
    torch.testing.assert_close(backbone.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_widths_that_make_no_sets_are_refused():
    with pytest.raises(ValueError, match="divide by 4"):
        PlainPyramid(3, 8, [8, 10, 16], [1, 1, 1], symmetric=True, turning=1)
