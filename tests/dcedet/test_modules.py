"""Each module against its equations, written out with functional operations."""

import pytest
import torch
from detectron2.modeling import FPN
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from torch.nn import functional as F

from dcedet import (
    ECA,
    GLFFM,
    GSCEM,
    MSCAM,
    SE,
    EnhancedFPN,
    GroupContext,
    SingleContext,
    build_resnet,
)
from dcedet.backbone.pooling import GlobalGate
from support.models import randomize


def conv(x, layer):
    return F.conv2d(x, layer.weight, layer.bias, padding="same")


def conv_bn(x, layer):
    n = layer.norm
    scale, shift, mean, var = (
        t[:, None, None] for t in (n.weight, n.bias, n.running_mean, n.running_var)
    )
    return (conv(x, layer) - mean) / (var + n.eps).sqrt() * scale + shift


def two_convs(x, layers):
    return conv(conv(x, layers[0]).relu(), layers[2])


def gap(x):
    return F.adaptive_avg_pool2d(x, 1)


@pytest.fixture
def x():
    return torch.randn(2, 16, 11, 13)


def test_gscem(x):
    module = randomize(GSCEM(GroupContext(16), SingleContext(16)))
    c, s = module.group.groups, module.attention
    assert [layer.kernel_size[0] for layer in c] == [3, 5, 7, 9]
    y1 = conv_bn(x[:, 0:4], c[0]).relu()
    y2 = conv_bn(y1 + x[:, 4:8], c[1]).relu()
    y3 = conv_bn(y2 + x[:, 8:12], c[2]).relu()
    y4 = conv_bn(y3 + x[:, 12:16], c[3]).relu()
    fm = conv_bn(torch.cat([y1, y2, y3, y4, x], 1), module.group.merge).relu()
    local = conv_bn(conv_bn(fm, s.local[0]).relu(), s.local[1])
    torch.testing.assert_close(module(x), conv(gap(fm), s.gate).sigmoid() * local + fm)
    torch.testing.assert_close(GSCEM(module.group, None)(x), fm)
    torch.testing.assert_close(GSCEM(None, s)(fm), module(x))


def test_glffm(x):
    module, high = randomize(GLFFM(16)), torch.randn_like(x)
    fc = torch.cat([x, high], 1)
    ft = fc * two_convs(gap(fc), module.mean_gate).sigmoid()
    fb = fc * two_convs(F.adaptive_max_pool2d(fc, 1), module.max_gate).sigmoid()
    torch.testing.assert_close(
        module(x, high), conv(ft + two_convs(fc, module.local) + fb, module.merge)
    )


def test_the_rival_attentions(x):
    se, eca, cam = (randomize(kind(16)) for kind in (SE, ECA, MSCAM))
    torch.testing.assert_close(se(x), x * two_convs(gap(x), se.excite).sigmoid())
    padded, (a, b, c) = F.pad(gap(x), [0, 0, 0, 0, 1, 1]), eca.conv.weight.flatten()
    torch.testing.assert_close(
        eca(x), x * (a * padded[:, :-2] + b * padded[:, 1:-1] + c * padded[:, 2:]).sigmoid()
    )
    local = conv_bn(conv_bn(x, cam.local[0]).relu(), cam.local[1])
    torch.testing.assert_close(cam(x), x * (local + two_convs(gap(x), cam.pooled)).sigmoid())


@pytest.mark.parametrize("kind", [SingleContext, SE, ECA, MSCAM])
def test_every_parameter_learns_from_one_image(kind, x):
    module = randomize(kind(16)).train()
    module(x[:1]).square().sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in module.parameters())


@pytest.mark.parametrize("size", [(6, 20), (22, 34)])
def test_local_pooling_is_global_pooling_of_the_window_around_each_block(size):
    gate, x = GlobalGate().eval(), torch.randn(1, 3, *size)
    gate.block, expected = 2, torch.empty_like(x)
    for row in range(0, size[0], 2):
        for column in range(0, size[1], 2):
            top, left = (max(0, min(at - 10, side - 22)) for at, side in zip((row, column), size))
            window = x[..., top : top + 22, left : left + 22]
            value = gap(window).sigmoid() + (-F.adaptive_max_pool2d(window, 1)).sigmoid()
            expected[..., row : row + 2, column : column + 2] = value
    torch.testing.assert_close(gate(x, torch.positive, torch.negative), expected)
    assert gate.train()(x, torch.positive).shape == (1, 3, 1, 1)


def pyramid(kind, **parts):
    names = ["res2", "res3", "res4"]
    return kind(
        bottom_up=build_resnet(18, names),
        in_features=names,
        out_channels=16,
        top_block=LastLevelMaxPool(),
        **parts,
    ).eval()


def test_the_fpn_alone_is_detectron2s():
    ours, theirs, image = pyramid(EnhancedFPN), pyramid(FPN), torch.randn(1, 3, 32, 48)
    ours.top_block.in_feature = theirs.top_block.in_feature = "p4"
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(image), theirs(image))


def test_the_stems_detail_joins_the_finest_level_alone():
    names, image = ["res2", "res3"], torch.randn(1, 3, 32, 48)
    detailed = build_resnet(18, ["conv1", *names])
    fpn = EnhancedFPN(bottom_up=detailed, in_features=names, out_channels=8, detail_feature="conv1")
    plain = FPN(build_resnet(18, names), names, 8).eval()
    assert not plain.load_state_dict(randomize(fpn).state_dict(), strict=False).missing_keys
    detail = fpn.detail(plain.bottom_up.stem.conv1(image).relu())
    expected = plain(image)
    expected["p2"] += F.conv2d(detail, plain.fpn_output2.weight, padding=1)
    torch.testing.assert_close(fpn(image), expected)


def test_the_fpn_enhances_after_the_laterals_and_fuses_downwards():
    fpn = randomize(pyramid(EnhancedFPN, enhance=GSCEM(GroupContext(16), None), fuse=GLFFM(16)))
    fpn.top_block.in_feature = "p4"
    image = torch.randn(1, 3, 32, 48)
    c = fpn.bottom_up(image)
    m2, m3, m4 = (
        fpn.enhance[i - 2](getattr(fpn, f"fpn_lateral{i}")(c[f"res{i}"])) for i in (2, 3, 4)
    )

    def up(x):
        return x.repeat_interleave(2, 2).repeat_interleave(2, 3)

    expected = fpn.fpn_output2(fpn.fuse[0](m2, up(fpn.fuse[1](m3, up(m4)))))
    torch.testing.assert_close(fpn(image)["p2"], expected)
    assert fpn.enhance[0] is not fpn.enhance[1]
