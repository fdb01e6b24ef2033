import pytest
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from dcn_yolo.context import Context
from dcn_yolo.dcr import DCR
from dcn_yolo.layers import SPPF
from speckdet.config.loading import load_config
from speckdet.profiling import untrained_model
from support.models import randomize


def parameters(name, classes):
    return sum(p.numel() for p in untrained_model(load_config(name), classes).parameters())


def test_the_base_is_yolov5s():
    assert parameters("dcn_yolo/ablation/base", 80) == 7_235_389
    assert parameters("dcn_yolo/ablation/base", 1) == 7_022_326


def test_the_papers_model_has_the_papers_size():
    assert parameters("dcn_yolo/aitod", 8) == pytest.approx(7.6e6, rel=0.02)


@pytest.mark.parametrize("strides", [[4, 8], [4, 8, 16, 32], [16, 32]])
def test_strides_width_and_depth_are_arguments(strides):
    settings = [f"strides={strides}", "width=0.125", "depth=0.67"]
    overrides = [f"model.backbone.bottom_up.{setting}" for setting in settings]
    cfg = load_config("dcn_yolo/lite", [*overrides, f"data.fit.anchors.levels={len(strides)}"])
    backbone = untrained_model(cfg, 1).backbone
    shapes = [tuple(x.shape[1:]) for x in backbone(torch.randn(1, 3, 64, 96)).values()]
    assert shapes == [(4 * stride, 64 // stride, 96 // stride) for stride in strides]
    assert len(backbone.bottom_up.stages["c3"][1].bottlenecks) == 4


def conv(x, layer, dilation=1):
    n = layer.norm
    x = F.conv2d(
        x,
        layer.weight,
        padding="same",
        dilation=dilation,
        groups=x.shape[1] // layer.weight.shape[1],
    )
    return F.silu(F.batch_norm(x, n.running_mean, n.running_var, n.weight, n.bias, eps=n.eps))


def test_dcr_follows_its_equations():
    dcr, x = randomize(DCR(24, 16)), torch.randn(2, 24, 15, 14)
    y1, y2 = conv(x[:, :12], dcr.bypass), conv(x[:, 12:], dcr.enter)
    y3 = conv(y2, dcr.region)
    branches = list(map(conv, (y3, y3[:, :4], y3[:, 4:]), dcr.branches, (1, 3, 5)))
    assert [branch.shape[1] for branch in branches] == [8, 4, 4]
    y4 = conv(torch.cat(branches, 1), dcr.mix)
    torch.testing.assert_close(dcr(x), conv(torch.cat([y4 + y2, y1], 1), dcr.merge))


@pytest.mark.parametrize("dilations", [(1, 3, 5), (1, 2, 8)])
def test_dcr_sees_what_its_dilations_say(dilations):
    x = torch.randn(1, 16, 25, 25, requires_grad=True)
    randomize(DCR(16, 16, dilations))(x)[..., 12, 12].sum().backward()
    seen = {(y - 12, x - 12) for y, x in x.grad[0].abs().sum(0).nonzero().tolist()}
    taps = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    assert seen == {(d * y + v, d * x + u) for d in dilations for y, x in taps for v, u in taps}


def test_context_is_attention_with_one_softmax_per_head():
    context, x = randomize(Context(8, heads=2)), torch.randn(1, 8, 5, 6)
    tokens = x[0].flatten(1).T
    values, heads = tokens @ context.value.weight.T, []
    for m in range(2):
        affinity = (tokens @ context.affinity.weight[m].flatten()).softmax(0).expand(30, 30)
        heads.append(affinity @ values[:, 4 * m : 4 * m + 4])
    expected = torch.cat(heads, 1) @ context.project.weight.T + tokens
    torch.testing.assert_close(context(x)[0].flatten(1).T, expected)


def test_contexts_work_is_linear_in_the_pixels():
    def operations(side):
        with FlopCounterMode(display=False) as counter:
            Context(32, heads=4)(torch.zeros(1, 32, side, side))
        return counter.get_total_flops()

    assert operations(256) == pytest.approx(16 * operations(64), rel=0.01)


def test_sppf_pools_over_5_9_and_13():
    sppf, x = randomize(SPPF(8)), torch.randn(1, 8, 16, 16)
    pooled = [F.max_pool2d(conv(x, sppf.enter), k, 1, k // 2) for k in (1, 5, 9, 13)]
    torch.testing.assert_close(sppf(x), conv(torch.cat(pooled, 1), sppf.merge))
