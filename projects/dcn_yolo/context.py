"""CONTEXT, the context aggregation before each output. Equations 6 to 8."""

import torch
from torch import nn


class Context(nn.Module):
    """Y = concat(A_m V_m) W + X, on (N, C, H, W).

    The paper leaves the affinity A open. Here each head has one softmax over the positions, which
    every position shares, so time and memory are linear in the pixels.
    """

    def __init__(self, channels: int, heads: int):
        super().__init__()
        if channels % heads:
            raise ValueError(f"{channels} channels don't divide among {heads} heads")
        self.affinity = nn.Conv2d(channels, heads, 1, bias=False)
        self.value = nn.Linear(channels, channels, bias=False)
        self.project = nn.Linear(channels, channels, bias=False)
        nn.init.zeros_(self.project.weight)  # The block starts as the identity.

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        channels = self.affinity.in_channels
        heads = self.affinity.out_channels
        affinity = self.affinity(features).flatten(2).softmax(dim=2, dtype=torch.float32)
        # A (X W) is (A X) W: pooling first projects one vector per head, not one per pixel.
        pooled = affinity.to(features.dtype) @ features.flatten(2).transpose(1, 2)
        # The CPU's autocast doesn't always reach into einsum.
        weights = self.value.weight.view(heads, -1, channels).to(pooled.dtype)
        values = torch.einsum("nmc,mdc->nmd", pooled, weights)
        return features + self.project(values.flatten(1))[..., None, None]


class ContextStage:
    """Makes each output's CONTEXT block, given its width."""

    def __init__(self, heads: int = 4):
        self.heads = heads

    def __call__(self, channels: int) -> nn.Module:
        return Context(channels, self.heads)
