"""The one shape type, under labels, crops and detections. N is the number of shapes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]


class Shapes:
    """Shapes in an image, with any number of fields that have one row for each.

    Whatever fields it has go along through slicing, joining, moving and clipping, as they do in
    Detectron2's `Instances`. No method changes the shapes in place.

    Attributes:
        boxes: (N, 4) float64, x0, y0, x1, y1 in pixels. The first pixel spans 0 to 1.
    """

    boxes: np.ndarray

    def __init__(self, boxes: ArrayLike = (), **fields: ArrayLike):
        self.boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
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
        """Each outline is x, y, x, y and so on. Two points are a box; more are a polygon."""
        boxes = [
            xy if len(xy) == 4 else (min(xy[::2]), min(xy[1::2]), max(xy[::2]), max(xy[1::2]))
            for xy in outlines
        ]
        return cls(boxes, **fields)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """All parts that have shapes must have the same fields."""
        filled = [part for part in parts if len(part)] or list(parts[:1]) or [cls()]
        if any(vars(part).keys() != vars(filled[0]).keys() for part in filled):
            raise ValueError("shapes with different fields can't be joined")
        return cls._of(
            {name: np.concatenate([vars(p)[name] for p in filled]) for name in vars(filled[0])}
        )

    @classmethod
    def _of(cls, columns: dict[str, np.ndarray]) -> Self:
        shapes = object.__new__(cls)  # The columns are sound, and this is on the loader's hot path.
        vars(shapes).update(columns)
        return shapes

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: np.ndarray | slice | int) -> Self:
        if isinstance(index, int | np.integer):
            index = np.array([index])
        return self._of({name: column[index] for name, column in vars(self).items()})

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={column!r}" for name, column in vars(self).items())
        return f"{type(self).__name__}({columns})"

    @property
    def fields(self) -> dict[str, np.ndarray]:
        """Every column but the geometry."""
        return {name: column for name, column in vars(self).items() if name != "boxes"}

    def with_fields(self, **fields: Any) -> Self:
        """The same shapes, with these fields added or replaced."""
        columns = {name: np.asarray(values) for name, values in fields.items()}
        if taken := [name for name in columns if hasattr(type(self), name)]:
            raise ValueError(f"{taken[0]} can't be a field's name, since shapes have their own")
        if any(len(column) != len(self) for column in columns.values()):
            raise ValueError(f"a field needs one row for each of the {len(self)} shapes")
        return self._of(vars(self) | columns)

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2) x and y, clockwise on the screen from the top left."""
        return self.boxes[:, _CORNERS]

    @property
    def centres(self) -> np.ndarray:
        """(N, 2) x and y."""
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def sides(self) -> np.ndarray:
        """(N, 2) widths and heights."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def areas(self) -> np.ndarray:
        """(N,) in px²; 0 where a side is negative."""
        sides = np.maximum(self.sides, 0)
        return sides[:, 0] * sides[:, 1]

    @property
    def xywh(self) -> np.ndarray:
        """(N, 4) as COCO has them."""
        # Rounding undoes the error of (x + w) - x, which can move a box across a size boundary.
        return np.hstack([self.boxes[:, :2], self.sides]).round(9)

    @property
    def pixel_bounds(self) -> np.ndarray:
        """(N, 4) int, x0, y0, x1, y1 of the whole pixels that each shape touches."""
        return np.hstack([np.floor(self.boxes[:, :2]), np.ceil(self.boxes[:, 2:])]).astype(int)

    def transform(self, matrix: ArrayLike) -> Self:
        """Map x and y by a (2, 3) affine matrix. A turned box becomes the box around it."""
        matrix = np.asarray(matrix, np.float64)
        # An edge comes from the same edge where a factor is positive, else from the opposite one.
        weights = np.empty((4, 4))
        weights[:2, :2] = weights[2:, 2:] = np.maximum(matrix[:, :2].T, 0)
        weights[:2, 2:] = weights[2:, :2] = np.minimum(matrix[:, :2].T, 0)
        return self._moved_to(self.boxes @ weights + matrix[[0, 1, 0, 1], 2])

    def transform_inscribed(self, matrix: ArrayLike) -> Self:
        """As `transform`, but each box becomes the one around its inscribed ellipse.

        Few objects fill their box's corners, so after a turn this fits them far better.
        """
        matrix = np.asarray(matrix, np.float64)
        centres = self.centres @ matrix[:, :2].T + matrix[:, 2]
        halves = np.sqrt(self.sides**2 @ matrix[:, :2].T ** 2) / 2
        return self._moved_to(np.hstack([centres - halves, centres + halves]))

    def shift(self, x: float, y: float) -> Self:
        return self._moved_to(self.boxes + np.array([x, y, x, y]))

    def scale(self, x: float, y: float) -> Self:
        return self._moved_to(self.boxes * np.array([x, y, x, y]))

    def centred_on(self, centres: np.ndarray) -> Self:
        return self._moved_to(self.boxes + np.tile(centres - self.centres, 2))

    def grown(self, margin: float) -> Self:
        return self._moved_to(self.boxes + np.array([-margin, -margin, margin, margin]))

    def enclosing(self, other: "Shapes") -> Self:
        """Each grown around the shape in the same row of `other`."""
        low, high = np.minimum(self.boxes, other.boxes), np.maximum(self.boxes, other.boxes)
        return self._moved_to(np.hstack([low[:, :2], high[:, 2:]]))

    def clip(self, width: float, height: float) -> Self:
        """Cut to an image. A shape that lies outside stays, with no area."""
        return self._moved_to(np.minimum(np.maximum(self.boxes, 0), [width, height] * 2))

    def round(self, decimals: int) -> Self:
        return self._moved_to(self.boxes.round(decimals))

    def _moved_to(self, boxes: np.ndarray) -> Self:
        return self._of(vars(self) | {"boxes": boxes})

    def overlaps(self, other: "Shapes") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row in each, and the IoU, of every pair that touches. An index finds the pairs."""
        index = shapely.STRtree(shapely.box(*other.boxes.T))
        rows, columns = index.query(shapely.box(*self.boxes.T))
        a, b = self.boxes[rows], other.boxes[columns]
        common = np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])])
        shared = Shapes(common).areas
        union = self.areas[rows] + other.areas[columns] - shared
        return rows, columns, shared / np.maximum(union, 1e-12)

    def centred_in(self, area: shapely.Geometry | None) -> Self:
        """Those whose centre lies in an area; all if there is none."""
        return self if area is None else self[shapely.intersects_xy(area, *self.centres.T)]

    def repeats(self) -> np.ndarray:
        """(N,) whether an earlier row has the same shape and the same fields."""
        seen: dict[tuple, int] = {}
        rows = np.column_stack(list(vars(self).values())).tolist()
        return np.array([seen.setdefault(tuple(row), i) != i for i, row in enumerate(rows)], bool)
