"""A review's windows, and a model's candidates in each. Only another model changes those."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import shapely

from speckdet.counting.windows import Grid, window_side
from speckdet.data.discovery import review_record as record
from speckdet.data.discovery.review_record import SceneGround
from speckdet.errors import SpeckDetError
from speckdet.files import whole_file
from speckdet.imagery.geo.footprints import outline, polygons_of
from speckdet.imagery.io.sources import fingerprint
from speckdet.model_files.info import ModelInfo
from speckdet.prediction.survey import CountedInput
from speckdet.review.scenes import ReviewScene
from speckdet.review.untaught import usual_side
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import Kind

#: With fewer objects found, their size is taken from the model.
_ENOUGH_OBJECTS = 10
_RUN = 2**16


class Ground:
    """
    Attributes:
        candidates: Of all scenes, each in its own scene's pixels, in the order of their windows.
        windows: The window of each candidate.
        shares: For each window, how much counted ground it holds. See `Grid.shares`.
        visits: Their names.
        visit_of: For each window, its place among the visits.
    """

    def __init__(
        self,
        scenes: list[ReviewScene],
        settled: list[SceneGround],
        candidates: Detections,
        windows: np.ndarray,
        shares: np.ndarray,
    ):
        self.scenes = scenes
        self.settled = settled
        self.candidates = candidates
        self.windows = windows
        self.shares = shares
        self.grid = _grid(scenes, settled)
        self.visits = list(dict.fromkeys(each.visit for each in settled))
        for scene, each in zip(scenes, settled):
            scene.visit = self.visits.index(each.visit)
            scene.zoom = each.zoom
            scene.area = None if each.area is None else shapely.from_wkb(each.area)
        visits = np.array([scene.visit for scene in scenes], np.int32)
        self.visit_of = np.repeat(visits, np.diff(self.grid.starts))

    @classmethod
    def settle(cls, scenes: list[ReviewScene], inputs: list[CountedInput], info: ModelInfo) -> Self:
        if not any(each.ground.area >= 1 for each in inputs):
            raise SpeckDetError(
                f"{inputs[0].name}: there is nothing to count, since all of the inputs' ground is "
                "nodata or lies outside the area of interest. Check the inputs and --aoi."
            )
        side = _object_side(inputs, info)
        settled = [_scene_ground(each, side, info.zoom) for each in inputs]
        return cls.of(scenes, settled, [each.found for each in inputs], info.shape)

    @classmethod
    def of(
        cls,
        scenes: list[ReviewScene],
        settled: list[SceneGround],
        by_scene: Sequence[Detections],
        shape: Kind,
    ) -> Self:
        grid = _grid(scenes, settled)
        shares = []
        found = []
        windows = []
        for number, (scene, ground, detections) in enumerate(zip(scenes, settled, by_scene)):
            area = shapely.from_wkb(ground.area)
            shares.append(grid.shares(number, area))
            candidates = _moved_onto(
                detections, outline(scene.view.scene) if area is None else area
            )
            places = grid.locate(number, candidates.centres)
            order = np.lexsort((-candidates.scores, places))
            found.append(candidates[order])
            windows.append(places[order])
        all_windows = np.concatenate(windows)
        all_shares = np.concatenate(shares)
        # Even a sliver has to be drawn at times, if something may be in it.
        all_shares[all_windows] = np.maximum(all_shares[all_windows], 1e-4)
        return cls(scenes, settled, Detections.join(found).as_kind(shape), all_windows, all_shares)

    @classmethod
    def read(cls, folder: Path, scenes: list[ReviewScene], round_number: int = 0) -> Self:
        names = ["geometry", "scores", "classes", "windows", "shares"]
        path = candidates_path(folder, round_number)
        geometry, scores, classes, windows, shares = read_arrays(path, names)
        candidates = Detections(geometry, scores, classes)
        return cls(scenes, record.read_ground(folder), candidates, windows, shares)

    def without_model(self, info: ModelInfo) -> Self:
        """With no candidates, and with windows that suit the objects that `info` describes."""
        settled = []
        for each in self.settled:
            side = round(usual_side(info) / min(each.zoom), 2)
            settled.append(
                msgspec.structs.replace(each, object_side=side, window_side=window_side(side))
            )
        return self.of(self.scenes, settled, [Detections()] * len(settled), info.shape)

    def write(self, folder: Path, round_number: int = 0) -> None:
        arrays = {
            "geometry": self.candidates.geometry,
            "scores": self.candidates.scores,
            "classes": self.candidates.classes,
            "windows": self.windows,
            "shares": self.shares,
        }
        write_arrays(candidates_path(folder, round_number), arrays)
        record.write_record(folder / record.GROUND, self.settled)

    def rows(self, first: int, end: int) -> slice:
        """Those of the candidates in a range of windows."""
        return slice(*self.windows.searchsorted([first, end]).tolist())

    def in_window(self, window: int) -> Detections:
        return self.candidates[self.rows(window, window + 1)]

    def in_scene(self, scene: int, bounds: Sequence[float] | None = None) -> Detections:
        """With `bounds`, of the windows that they touch."""
        if bounds is None:
            return self.candidates[self.rows(*self.grid.starts[scene : scene + 2])]
        lines = self.grid.under(scene, bounds)
        return Detections.join(
            [self.candidates[self.rows(line[0], line[-1] + 1)] for line in lines]
        )

    def runs(self) -> Iterator[tuple[Detections, np.ndarray]]:
        """All candidates with their windows, a few at a time to save memory."""
        for start in range(0, len(self.windows), _RUN):
            yield self.candidates[start : start + _RUN], self.windows[start : start + _RUN]

    def window_at(self, scene: ReviewScene, x: float, y: float) -> int:
        if 0 <= x <= scene.width and 0 <= y <= scene.height:
            (window,) = self.grid.locate(scene.number, np.array([[x, y]])).tolist()
            if self.shares[window]:
                return window
        raise SpeckDetError(
            f"Nothing is counted at pixel {x:.0f}, {y:.0f} of {scene.name}: it is outside the "
            "scene or the area of interest, it has no data, or another input shows it better."
        )

    def area_of(self, window: int) -> shapely.Geometry | None:
        """What counts of a window, or None if all of it does."""
        area = self.scenes[self.grid.scene_of(window)].area
        if area is None:
            return None
        box = shapely.box(*self.grid.bounds(window))
        inside = polygons_of(area.intersection(box))
        return None if box.area - inside.area < 1e-6 else inside


def candidates_path(folder: Path, round_number: int = 0) -> Path:
    """Those of a round of teaching, or with 0 of the model that the review was started with."""
    return folder / (f"candidates-{round_number}.npz" if round_number else "candidates.npz")


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], durable: bool = True) -> None:
    with whole_file(path, durable) as partial:
        np.savez(partial, **arrays)  # type: ignore[arg-type]


def read_arrays(path: Path, names: Sequence[str]) -> list[np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            return [file[name] for name in names]
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise record.damaged(path, error) from error


def _grid(scenes: Sequence[ReviewScene], settled: Sequence[SceneGround]) -> Grid:
    sizes = [(scene.width, scene.height) for scene in scenes]
    return Grid(sizes, [each.window_side for each in settled])


def _object_side(inputs: Sequence[CountedInput], info: ModelInfo) -> float:
    """The usual longer side, in the model's px."""
    if info.shape == "point":
        return usual_side(info)
    sides = np.concatenate(
        [(each.found.above(info.thresholds).sides * each.view.zoom).max(axis=1) for each in inputs]
    )
    return float(np.median(sides)) if len(sides) >= _ENOUGH_OBJECTS else usual_side(info)


def _scene_ground(counted: CountedInput, model_side: float, model_zoom: float) -> SceneGround:
    view = counted.view
    side = round(model_side / min(view.zoom), 2)
    is_whole = outline(view.scene).area - counted.ground.area < 1
    area = None if is_whole else counted.ground.wkb_hex
    with view.scene as scene:
        return SceneGround(
            visit=counted.visit,
            date=counted.date,
            area=area,
            object_side=side,
            window_side=window_side(side),
            bands=view.bands_read,
            fingerprint=fingerprint(scene, view.bands_read),
            digest=record.pixel_digest(scene, view.bands_read, area),
            zoom=(view.zoom[0] / model_zoom, view.zoom[1] / model_zoom),
        )


def _moved_onto(found: Detections, ground: shapely.Geometry) -> Detections:
    """An object on a seam counts for one input, though its centre may lie a little over the line.
    A window holds only what is centred on its own ground, so such an object is moved there.
    """
    strays = ~shapely.intersects_xy(ground, found.centres)
    if not strays.any():
        return found
    inner = ground.buffer(-0.01)
    if inner.is_empty:
        return found[~strays]
    centres = found.centres
    lines = shapely.shortest_line(inner, shapely.points(centres[strays]))
    centres[strays] = shapely.get_coordinates(lines)[::2]
    return found.centred_on(centres).rounded()
