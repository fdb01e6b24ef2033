"""The one shape type, under labels, crops and detections. N is the number of shapes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

from speckdet.structures import rotated
from speckdet.structures.kinds import Kind

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]
_GEOMETRY = ("boxes", "rotated")


class Shapes:
    """Upright boxes, oriented boxes or points, with any fields that have one row for each.

    Whatever fields it has go along through slicing, joining, moving and clipping, as they do in
    Detectron2's `Instances`. No method changes the shapes in place.

    It is made from rows of 4, 5 or 2 numbers, which decide its kind.

    Attributes:
        kind: "box", "oriented" or "point".
        boxes: (N, 4) float64, x0, y0, x1, y1 in pixels. The first pixel spans 0 to 1. For an
            oriented box it is the upright box around it, and for a point it has no size.
        rotated: Only of oriented boxes: (N, 5) float64, the centre's x and y, the length, the
            width, and the angle from -90 to 90 degrees, counter-clockwise from the x axis.
    """

    __slots__ = ("__dict__", "kind")  # So that `vars` has the columns alone.
    kind: Kind
    boxes: np.ndarray
    rotated: np.ndarray

    def __init__(self, boxes: ArrayLike = (), **fields: ArrayLike):
        rows = np.asarray(boxes, np.float64)
        if rows.shape[1:] == (5,):
            self.kind = "oriented"
            self.rotated = rotated.length_first(rows)
            self.boxes = rotated.bounds(rows)
        elif rows.shape[1:] == (2,):
            self.kind = "point"
            self.boxes = np.hstack([rows, rows])
        else:
            self.kind = "box"
            self.boxes = rows.reshape(-1, 4)
        for name, values in fields.items():
            setattr(self, name, np.asarray(values))
            if len(getattr(self, name)) != len(self):
                raise ValueError(f"{name} needs one row for each of the {len(self)} shapes")

    @classmethod
    def from_xywh(cls, rows: ArrayLike, **fields: ArrayLike) -> Self:
        """From COCO's x, y, width and height."""
        rows = np.asarray(rows, np.float64).reshape(-1, 4)
        return cls(np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]), **fields)

    @classmethod
    def from_outlines(cls, outlines: Sequence[Sequence[float]], **fields: ArrayLike) -> Self:
        """Upright boxes. Each outline is x, y, x, y and so on: two corners, or a polygon."""
        boxes = [
            xy if len(xy) == 4 else (min(xy[::2]), min(xy[1::2]), max(xy[::2]), max(xy[1::2]))
            for xy in outlines
        ]
        return cls(boxes, **fields)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """All parts that have shapes must have the same kind and fields."""
        filled = [part for part in parts if len(part)] or list(parts[:1]) or [cls()]
        first = filled[0]
        if any(p.kind != first.kind or vars(p).keys() != vars(first).keys() for p in filled):
            raise ValueError("shapes of different kinds, or with different fields, can't be joined")
        return first._like(
            {name: np.concatenate([vars(p)[name] for p in filled]) for name in vars(first)}
        )

    def _like(self, columns: dict[str, np.ndarray], kind: Kind | None = None) -> Self:
        shapes = object.__new__(type(self))  # The columns are sound, and the loader is in a hurry.
        shapes.kind = kind or self.kind
        vars(shapes).update(columns)
        return shapes

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: np.ndarray | slice | int) -> Self:
        if isinstance(index, int | np.integer):
            index = np.array([index])
        if isinstance(index, np.ndarray) and index.dtype.kind == "i":  # Several times as fast.
            return self._like({name: column.take(index, 0) for name, column in vars(self).items()})
        return self._like({name: column[index] for name, column in vars(self).items()})

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={column!r}" for name, column in vars(self).items())
        return f"{type(self).__name__}({columns})"

    @property
    def fields(self) -> dict[str, np.ndarray]:
        """Every column but the geometry."""
        return {name: column for name, column in vars(self).items() if name not in _GEOMETRY}

    def with_fields(self, **fields: Any) -> Self:
        """The same shapes, with these fields added or replaced."""
        columns = {name: np.asarray(values) for name, values in fields.items()}
        if taken := [name for name in columns if hasattr(type(self), name)]:
            raise ValueError(f"{taken[0]} can't be a field's name, since shapes have their own")
        if any(len(column) != len(self) for column in columns.values()):
            raise ValueError(f"a field needs one row for each of the {len(self)} shapes")
        return self._like(vars(self) | columns)

    @property
    def geometry(self) -> np.ndarray:
        """The rows that make these shapes: `boxes`, `rotated` or `centres`."""
        if self.kind == "oriented":
            return self.rotated
        return self.centres if self.kind == "point" else self.boxes

    def with_geometry(self, rows: ArrayLike) -> Self:
        """The same fields on other shapes, of any kind."""
        other = Shapes(rows)
        return self._like(vars(other) | self.fields, other.kind)

    def as_kind(self, kind: Kind) -> Self:
        """Each shape's centre, the upright box around it, or that box with an angle."""
        if kind == self.kind:
            return self
        if kind == "oriented":
            return self.with_geometry(
                np.pad(np.hstack([self.centres, self.sides]), [(0, 0), (0, 1)])
            )
        return self.with_geometry(self.centres if kind == "point" else self.boxes)

    def sized(self, side: float) -> Self:
        """Points as squares, for whatever needs an extent. Other shapes have their own."""
        if self.kind != "point":
            return self
        halves = np.maximum(self.sides, side) / 2
        return self.with_geometry(np.hstack([self.centres - halves, self.centres + halves]))

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2) x and y, clockwise on the screen; for upright boxes, from the top left."""
        return rotated.corners(self.rotated) if self.kind == "oriented" else self.boxes[:, _CORNERS]

    @property
    def centres(self) -> np.ndarray:
        """(N, 2) x and y."""
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sides(self) -> np.ndarray:
        """(N, 2) widths and heights of `boxes`."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def areas(self) -> np.ndarray:
        """(N,) in px²; 0 where a side is negative."""
        sides = np.maximum(self.rotated[:, 2:4] if self.kind == "oriented" else self.sides, 0)
        return sides[:, 0] * sides[:, 1]

    @property
    def xywh(self) -> np.ndarray:
        """(N, 4) `boxes` as COCO has them."""
        # Rounding undoes the error of (x + w) - x, which can move a box across a size boundary.
        return np.hstack([self.boxes[:, :2], self.sides]).round(9)

    @property
    def pixel_bounds(self) -> np.ndarray:
        """(N, 4) int, x0, y0, x1, y1 of the whole pixels that each shape touches."""
        return np.hstack([np.floor(self.boxes[:, :2]), np.ceil(self.boxes[:, 2:])]).astype(int)

    def transform(self, matrix: ArrayLike) -> Self:
        """Map x and y by a (2, 3) affine matrix. A turned upright box becomes the box around it."""
        matrix = np.asarray(matrix, np.float64)
        if self.kind == "oriented":
            return self.with_geometry(rotated.transform(self.rotated, matrix))
        # An edge comes from the same edge where a factor is positive, else from the opposite one.
        weights = np.empty((4, 4))
        weights[:2, :2] = weights[2:, 2:] = np.maximum(matrix[:, :2].T, 0)
        weights[:2, 2:] = weights[2:, :2] = np.minimum(matrix[:, :2].T, 0)
        return self._moved_to(self.boxes @ weights + matrix[[0, 1, 0, 1], 2])

    def transform_inscribed(self, matrix: ArrayLike) -> Self:
        """As `transform`, but each upright box becomes the one around its inscribed ellipse.

        Few objects fill their box's corners, so after a turn this fits them far better.
        """
        if self.kind == "oriented":
            return self.transform(matrix)
        matrix = np.asarray(matrix, np.float64)
        centres = self.centres @ matrix[:, :2].T + matrix[:, 2]
        halves = np.sqrt(self.sides**2 @ matrix[:, :2].T ** 2) / 2
        return self._moved_to(np.hstack([centres - halves, centres + halves]))

    def shift(self, x: float, y: float) -> Self:
        return self._shifted(np.array([x, y, x, y]))

    def centred_on(self, centres: np.ndarray) -> Self:
        return self._shifted(np.tile(centres - self.centres, 2))

    def scale(self, x: float, y: float) -> Self:
        if self.kind == "oriented":
            return self if x == y == 1 else self.transform([[x, 0, 0], [0, y, 0]])
        return self._moved_to(self.boxes * np.array([x, y, x, y]))

    def grown(self, margin: float) -> Self:
        if self.kind == "oriented":
            return self.with_geometry(self.rotated + np.array([0, 0, 2, 2, 0]) * margin)
        return self._moved_to(self.boxes + np.array([-margin, -margin, margin, margin]))

    def enclosing(self, other: "Shapes") -> Self:
        """Each grown around the shape in the same row of `other`."""
        if self.kind == "oriented":
            points = np.hstack([self.corners, other.corners]).reshape(-1, 2)
            return self.with_geometry(rotated.around(points, np.arange(len(points)) // 8))
        low, high = np.minimum(self.boxes, other.boxes), np.maximum(self.boxes, other.boxes)
        return self._moved_to(np.hstack([low[:, :2], high[:, 2:]]))

    def clip(self, width: float, height: float) -> Self:
        """Cut to an image. A box that lies outside stays, with no area, and a point moves to the
        edge. An oriented box stays whole, since what is left of it would be no rectangle.
        """
        return self if self.kind == "oriented" else self._moved_to(self._within(width, height))

    def share_inside(self, width: float, height: float) -> np.ndarray:
        """(N,) how much of each of `boxes` lies on an image. A box with no area has 0."""
        inside = self._within(width, height)
        sides = self.sides
        shown = inside[:, 2:] - inside[:, :2]
        shares = np.where(sides > 0, shown / np.maximum(sides, 1e-12), 0)
        if self.kind == "point":
            shares = np.where(sides > 0, shares, inside[:, :2] == self.boxes[:, :2])
        return shares[:, 0] * shares[:, 1]

    def round(self, decimals: int) -> Self:
        if self.kind == "oriented":
            turned = self.with_geometry(self.rotated.round(decimals))
            return self._like(vars(self) | {n: vars(turned)[n].round(decimals) for n in _GEOMETRY})
        return self._moved_to(self.boxes.round(decimals))

    def _within(self, width: float, height: float) -> np.ndarray:
        return np.minimum(np.maximum(self.boxes, 0), [width, height] * 2)

    def _moved_to(self, boxes: np.ndarray) -> Self:
        return self._like(vars(self) | {"boxes": boxes})

    def _shifted(self, steps: np.ndarray) -> Self:
        moved = self._moved_to(self.boxes + steps)
        if self.kind == "oriented":
            moved.rotated = np.hstack([moved.centres, self.rotated[:, 2:]])
        return moved

    def shared_areas(self, other: "Shapes") -> np.ndarray:
        """(N,) with the shape in the same row of `other`, which is of the same kind."""
        if self.kind == "oriented":
            return rotated.shared_area(self.rotated, other.rotated)
        low = np.maximum(self.boxes[:, :2], other.boxes[:, :2])
        sides = np.maximum(np.minimum(self.boxes[:, 2:], other.boxes[:, 2:]) - low, 0)
        return sides[:, 0] * sides[:, 1]

    def overlaps(self, other: "Shapes") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row in each, and the IoU, of every pair whose `boxes` touch."""
        index = shapely.STRtree(shapely.box(*other.boxes.T))
        rows, columns = index.query(shapely.box(*self.boxes.T))
        a, b = self[rows], other[columns].as_kind(self.kind)
        shared = a.shared_areas(b)
        return rows, columns, shared / np.maximum(a.areas + b.areas - shared, 1e-12)

    def centred_in(self, area: shapely.Geometry | None) -> Self:
        """Those whose centre lies in an area; all if there is none."""
        return self if area is None else self[shapely.intersects_xy(area, *self.centres.T)]

    def repeats(self) -> np.ndarray:
        """(N,) whether an earlier row has the same shape and the same fields."""
        seen: dict[tuple, int] = {}
        rows = np.column_stack(list(vars(self).values())).tolist()
        return np.array([seen.setdefault(tuple(row), i) != i for i, row in enumerate(rows)], bool)
