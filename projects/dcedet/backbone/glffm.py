"""GLFFM, the Global-Local Feature Fusion Module. Equations 7 to 11."""

import torch
from torch import nn

from dcedet.backbone.attention import bottleneck
from dcedet.backbone.pooling import GlobalGate


class GLFFM(nn.Module):
    """
    Args:
        channels: C, the width of each input and of the output.
        hidden: The width inside the local branch; by default 2C, as its input.
        reduction: How much narrower the two global gates are inside.
    """

    def __init__(self, channels: int, hidden: int | None = None, reduction: int = 16):
        super().__init__()
        both = 2 * channels
        self.mean_gate = bottleneck(both, reduction)
        self.max_gate = bottleneck(both, reduction)
        self.pool = GlobalGate()
        self.local = nn.Sequential(
            nn.Conv2d(both, hidden or both, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden or both, both, 3, padding=1),
        )
        self.merge = nn.Conv2d(both, channels, 3, padding=1)
        # The gates start near one half each, so this starts the module close to the FPN's addition.
        with torch.no_grad():
            self.merge.weight[:, :, 1, 1] += torch.eye(channels).repeat(1, 2)

    def forward(self, low: torch.Tensor, high: torch.Tensor) -> torch.Tensor:
        """Two maps of (N, C, H, W), `high` already upsampled, to one of the same shape."""
        both = torch.cat([low, high], dim=1)
        gates = self.pool(both, self.mean_gate, self.max_gate)
        return self.merge(both * gates + self.local(both))
