"""Exact anchor matching that looks only at a window around each object.

Shapes: N images, G objects in all of them, A anchors per image, K anchor shapes over all levels,
P pairs of an object and a shape, C candidates (the anchors inside those pairs' windows).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from detectron2.modeling.anchor_generator import DefaultAnchorGenerator

from speckdet.modeling.inputs import image_numbers
from speckdet.modeling.sync_free import constant, true_rows


class AnchorGrid(NamedTuple):
    """Where the anchors of each shape lie, and their indices in Detectron2's order."""

    sides: torch.Tensor  # (K, 2) float64: width, height
    origin: torch.Tensor  # (K, 1) float64: x and y of the centre in the first cell
    stride: torch.Tensor  # (K, 1) float64
    cells: torch.Tensor  # (K, 2) int64: columns, rows
    first: torch.Tensor  # (K,) int64: the index in the first cell
    step: torch.Tensor  # (K,) int64: from one cell's index to the next
    total: int  # A

    @classmethod
    def of(cls, generator: DefaultAnchorGenerator, sizes: Sequence[Sequence[int]]) -> Self:
        """`sizes` are the feature maps' (height, width)."""
        rows = []
        total = 0
        for count, stride, (height, width) in zip(generator.num_anchors, generator.strides, sizes):
            rows += [(stride, width, height, total + k, count) for k in range(count)]
            total += count * height * width
        boxes = torch.cat(list(generator.cell_anchors)).double()
        table = constant(tuple(rows), boxes.device)
        stride = table[:, :1].double()
        sides = boxes[:, 2:] - boxes[:, :2]
        origin = stride * generator.offset
        cells = table[:, 1:3]
        return cls(sides, origin, stride, cells, table[:, 3], table[:, 4], total)


class WindowedMatcher(ABC):
    """Labels anchors by a distance that grows as two boxes' centres part.

    An anchor goes to its nearest object. It is positive within `positive_limit`, ignored within
    `negative_limit`, and negative beyond. Each object also claims its own nearest anchor, if that
    is within `limit`, the widest of the three; of two claims on one anchor the nearer wins. Ties go
    to the lower index. So no anchor beyond `limit` matters, and none is looked at.
    """

    positive_limit: float
    negative_limit: float
    limit: float

    @abstractmethod
    def pair_terms(self, objects: torch.Tensor, anchors: torch.Tensor) -> torch.Tensor:
        """What the distance needs of the sides alone: (G, 1, 2) and (K, 2) to (T, G, K)."""

    @abstractmethod
    def reach(self, terms: torch.Tensor) -> torch.Tensor:
        """(G, K, 2): the greatest |dx| and |dy| within `limit`; negative if none is."""

    @abstractmethod
    def distance(
        self, dx: torch.Tensor, dy: torch.Tensor, terms: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """(C,) offsets between centres, and T terms of (C,), to (C,) distances."""

    @torch.inference_mode()
    def __call__(
        self, grid: AnchorGrid, boxes: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """
        Args:
            boxes: Per image, its objects as (G_i, 4) x0, y0, x1, y1. There may be none.

        Returns:
            matches: (N, A) int32, each positive anchor's object as an index into G; 0 elsewhere.
            labels: (N, A) int8; 1 positive, 0 negative, -1 ignored.
        """
        objects, anchors, distances = self._candidates(grid, boxes)
        size = len(boxes) * grid.total
        count = sum(map(len, boxes))
        # One more anchor takes whatever is meant for none, so that no count has to be waited for.
        labels = anchors.new_zeros(size + 1, dtype=torch.int8)
        matches = anchors.new_zeros(size + 1, dtype=torch.int32)
        is_wider = self.limit > self.negative_limit
        ignored = anchors.where(distances <= self.negative_limit, size) if is_wider else anchors
        labels.index_fill_(0, ignored, -1)

        close = (distances <= self.positive_limit).nonzero()[:, 0]
        claimed, nearest = _nearest(objects, anchors, distances, count, size)
        for places, owners, apart in (
            (anchors[close], objects[close], distances[close]),
            (claimed, torch.arange(count, device=anchors.device), nearest),
        ):
            # Rivals get one number, so that the work is in proportion to them and not to A.
            matches[places] = torch.arange(len(places), device=places.device, dtype=torch.int32)
            groups = matches[places].long()
            matches[places] = _nearest(groups, owners, apart, len(places), count)[0][groups].int()
            labels.index_fill_(0, places, 1)
        return matches[:size].view(len(boxes), -1), labels[:size].view(len(boxes), -1)

    def _pairs(
        self, grid: AnchorGrid, boxes: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Each object's image, its (G, K, 2) centre from each shape's origin, and the terms."""
        # Float64 keeps the labels the same on every device, and autocast leaves it alone.
        corners = torch.cat(list(boxes)).double()
        centres = (corners[:, None, :2] + corners[:, None, 2:]) / 2 - grid.origin
        terms = self.pair_terms(
            (corners[:, None, 2:] - corners[:, None, :2]).clamp(min=1e-6), grid.sides
        )
        return image_numbers(boxes), centres, terms

    def nearest(
        self, grid: AnchorGrid, boxes: Sequence[torch.Tensor], count: int
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """As `_candidates`, but each object's `count` nearest anchors and all that tie with them.

        However far off, those of one shape lie in the nearest `count` + 1 columns and rows.
        """
        images, centres, terms = self._pairs(grid, boxes)
        side = count + 1
        low = (centres / grid.stride - count / 2 + 0.5).floor()
        low = low.minimum(grid.cells - side).clamp(min=0)
        cells = low[..., None] + torch.arange(side, device=low.device)  # (G, K, 2, side)
        offsets = cells * grid.stride[..., None] - centres[..., None]

        def window(values: torch.Tensor) -> list[torch.Tensor]:
            """(G, K, 2, side) to x and y, each (G, K, side, side)."""
            return list(torch.broadcast_tensors(values[:, :, 0, None], values[:, :, 1, :, None]))

        x, y = window(cells.long())
        dx, dy = window(offsets)
        columns, rows = grid.cells.T[..., None, None]
        distances = self.distance(dx, dy, terms[..., None, None].unbind())
        distances = distances.masked_fill((x >= columns) | (y >= rows), torch.inf).flatten(1)
        anchors = grid.first[:, None, None] + (y * columns + x) * grid.step[:, None, None]
        last = distances.kthvalue(count, dim=1, keepdim=True).values
        objects, place = ((distances <= last + 1e-9) & distances.isfinite()).nonzero(as_tuple=True)
        anchors = anchors.flatten(1)[objects, place] + images[objects] * grid.total
        return objects, anchors, distances[objects, place]

    def _candidates(
        self, grid: AnchorGrid, boxes: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The object, the anchor among N x A, and the distance, of each pair within the limit."""
        images, centres, terms = self._pairs(grid, boxes)
        reach = self.reach(terms) + 1e-6  # so that rounding can't cut off the rim
        low = ((centres - reach) / grid.stride).ceil().clamp(min=0)
        high = ((centres + reach) / grid.stride).floor().minimum(grid.cells - 1)
        extent = (high - low + 1).clamp(min=0).long()
        extent *= extent.amin(dim=2, keepdim=True) > 0
        areas = extent[..., 0] * extent[..., 1]
        sums = torch.stack([areas.count_nonzero(), extent[..., 1].sum(), areas.sum()])
        pair_count, row_count, cell_count = sums.tolist()  # One wait for a GPU, in place of three.
        owner, shape = true_rows(areas > 0, pair_count)
        low = low[owner, shape]
        extent = extent[owner, shape]
        stride = grid.stride[shape, 0]
        step = grid.step[shape]
        columns = grid.cells[shape, 0]
        offset = low * stride[:, None] - centres[owner, shape]
        cell = low[:, 1].long() * columns + low[:, 0].long()
        first = images[owner] * grid.total + grid.first[shape] + cell * step

        # Windows into rows, then rows into cells.
        pair, y = _unroll(extent[:, 1], row_count)
        row, x = _unroll(extent[:, 0].index_select(0, pair), cell_count)
        dy = offset[:, 1].index_select(0, pair).addcmul_(y, stride.index_select(0, pair))
        anchors = first.index_select(0, pair).addcmul_(y, (columns * step).index_select(0, pair))
        dy = dy.index_select(0, row)
        anchors = anchors.index_select(0, row)
        pair = pair.index_select(0, row)
        dx = offset[:, 0].index_select(0, pair).addcmul_(x, stride.index_select(0, pair))
        anchors.addcmul_(x, step.index_select(0, pair))

        distances = self.distance(
            dx, dy, [term.index_select(0, pair) for term in terms[:, owner, shape]]
        )
        within = (distances <= self.limit).nonzero()[:, 0]
        objects = owner.index_select(0, pair.index_select(0, within))
        return objects, anchors.index_select(0, within), distances.index_select(0, within)


def _unroll(lengths: torch.Tensor, total: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Lengths [2, 3] give the owners [0, 0, 1, 1, 1] and the positions [0, 1, 0, 1, 2]."""
    owners = torch.repeat_interleave(lengths, output_size=total)
    starts = lengths.cumsum(0) - lengths
    return owners, torch.arange(len(owners), device=owners.device) - starts.index_select(0, owners)


def _nearest(
    groups: torch.Tensor, rivals: torch.Tensor, distances: torch.Tensor, count: int, none: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The nearest rival in each of `count` groups, and its distance. On a tie it is the lowest, and
    in an empty group `none`, which is above all rivals.
    """
    least = distances.new_full((count,), torch.inf).scatter_reduce_(0, groups, distances, "amin")
    tied = rivals.where(distances == least.index_select(0, groups), none)
    return rivals.new_full((count,), none).scatter_reduce_(0, groups, tied, "amin"), least
