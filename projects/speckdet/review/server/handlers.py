"""What each request does with the review."""

import threading
from collections.abc import Callable
from functools import lru_cache
from itertools import count

import numpy as np
import shapely
from starlette.responses import Response

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import rows_in_areas
from speckdet.review.review import Review
from speckdet.review.scenes import ReviewScene
from speckdet.review.server import messages
from speckdet.review.server.messages import Json
from speckdet.review.server.pictures import ScenePictures, level_within
from speckdet.review.window import ReviewWindow
from speckdet.structures.shapes import Shapes
from speckdet.visualization.drawing import encode

#: In px. A larger picture of a window is shrunk.
_LARGEST_PICTURE = 2560
_FETCHED_AHEAD = 2
_MOST_FILES_LISTED = 20


class Handlers:
    """Each runs in a thread of the server's. `scene` and `window` are numbers."""

    def __init__(self, review: Review):
        self._review = review
        self._counter = count(1)
        self._changes = 0
        self._opening = threading.Lock()
        # Windows have files of their own, so that one never waits for the map.
        self._map_pictures = self._opener(kept=2)
        self._window_pictures = self._opener(kept=4)
        self._places = lru_cache(4)(self._place)

    def description(self) -> Json:
        return messages.describe_review(self._review)

    def state(self) -> Json:
        return {**messages.describe_state(self._review), "changes": self._changes}

    def set_thresholds(self, message: messages.Thresholds) -> None:
        self._review.set_threshold(message.thresholds)
        self._changes = next(self._counter)

    def counts(self) -> list[int]:
        """Of each scene, as its map shows it."""
        review = self._ready_review()
        thresholds = review.thresholds
        counts = [len(review.candidates(s.number).above(thresholds)) for s in review.scenes]
        for window in review.reviewed():
            if window.labels is not None:
                counts[window.scene] += len(window.labels) - len(window.proposals)
        return counts

    def preview(self) -> Response:
        """The one tile that holds all of the first scene."""
        return self.tile(0, self._map_pictures(0).top_level, 0, 0)

    def tile(self, scene: int, level: int, column: int, row: int) -> Response:
        tile = self._map_pictures(scene).tile(level, column, row)
        if tile is None:
            raise SpeckDetError(f"{self._scene(scene).name} has no such tile.")
        headers = {"Tile-Finished": "yes" if tile.finished else "no"}
        return Response(encode(tile.pixels, ".jpg"), headers=headers, media_type="image/jpeg")

    def objects(self, scene: int) -> Response:
        """The candidates at any score, and in corrected windows the person's objects instead."""
        candidates = self._review.candidates(scene)
        parts = [messages.pack_objects(candidates)]
        boxes = []
        for window in self._reviewed(scene):
            if window.labels is not None:
                parts.append(messages.pack_objects(window.labels))
                # A window has its upper and left edges, but not the other two.
                boxes.append(shapely.box(*np.subtract(window.bounds, 1e-6)))
        if boxes:
            parts[0] = parts[0][~shapely.contains_xy(shapely.union_all(boxes), candidates.centres)]
        return Response(b"".join(rows.tobytes() for rows in parts), media_type=messages.BINARY)

    def outlines(self, scene: int) -> Json:
        area = self._scene(scene).area
        windows = [{"bounds": each.bounds, "state": each.state} for each in self._reviewed(scene)]
        return {**self._places(scene), "area": messages.rings(area), "windows": windows}

    def window_at(self, place: messages.Place, scene: int) -> Json:
        review = self._ready_review()
        return messages.describe_window(review, review.window_at(scene, place.x, place.y))

    def describe(self, message: messages.Objects) -> None:
        size = message.size and message.size * min(self._scene(message.scene).zoom)
        self._ready_review().describe(message.classes, message.shape, size)

    def aim(self, message: messages.Aim) -> None:
        self._ready_review().coach.aim_for(message.goal)

    def next_window(self, message: messages.Next) -> Json:
        review = self._mapped_review() if message.purpose == "count" else self._ready_review()
        window = review.next(message.purpose, message.visit)
        upcoming = review.upcoming(_FETCHED_AHEAD, message.visit, message.purpose)
        return {
            "window": window and messages.describe_window(review, window),
            "upcoming": [each.id for each in upcoming],
        }

    def picture(self, message: messages.Contrast, window: int) -> Response:
        shown = self._ready_review().window(window)
        extent = messages.picture_around(self._review, shown)
        pictures = self._window_pictures(shown.scene)
        read = pictures.with_more_contrast if message.contrast else pictures.picture
        pixels = read(extent, level_within(extent, _LARGEST_PICTURE))
        return Response(encode(pixels, ".png"), media_type="image/png")

    def submit(self, message: messages.Correction, window: int) -> Json:
        shown = self._ready_review().window(window, message.revision)
        return self._saved(self._review.submit(shown, message.geometry, message.names))

    def skip(self, message: messages.Revision, window: int) -> Json:
        shown = self._ready_review().window(window, message.revision)
        return self._saved(self._review.skip(shown))

    def undo(self, message: messages.Revision, window: int) -> Json:
        """The window as it is then, and the objects that had been saved for it."""
        before = self._ready_review().window(window, message.revision)
        self._review.undo(before)
        self._changes = next(self._counter)
        return {
            "window": messages.describe_window(self._review, self._review.window(window)),
            "undone": None if before.labels is None else messages.describe_objects(before.labels),
        }

    def estimate(self, goal: messages.Goal) -> Json:
        review = self._mapped_review()
        needed = review.windows_needed(goal.precision, goal.visit)
        figures = review.estimate()
        return {
            "visit": figures["visits"][goal.visit],
            "visits": [{"name": each["name"], "all": each["all"]} for each in figures["visits"]],
            "least": figures["least_windows"],
            "needed": needed,
            "history": review.history(goal.visit),
        }

    def write(self, message: messages.Formats) -> Json:
        review = self._mapped_review()
        names = [str(path.relative_to(review.folder)) for path in review.write(message.formats)]
        return {
            "folder": str(review.folder.absolute()),
            "files": names[:_MOST_FILES_LISTED],
            "more": len(names[_MOST_FILES_LISTED:]),
        }

    def _ready_review(self) -> Review:
        """The review itself would wait, and the request with it."""
        if not self._review.progress().ready:
            raise SpeckDetError("Detection has not ended yet.")
        return self._review

    def _mapped_review(self) -> Review:
        """Likewise, it would first search all the ground with a model that has been taught."""
        if self._ready_review().teaching().unmapped:
            raise SpeckDetError("Finish teaching first.")
        return self._review

    def _reviewed(self, scene: int) -> list[ReviewWindow]:
        return self._review.reviewed(scene) if self._review.progress().ready else []

    def _saved(self, window: ReviewWindow) -> Json:
        self._changes = next(self._counter)
        return {"revision": window.revision}

    def _scene(self, number: int) -> ReviewScene:
        if number >= len(self._review.scenes):
            raise SpeckDetError(f"This review has no scene {number}.")
        return self._review.scenes[number]

    def _opener(self, kept: int) -> Callable[[int], ScenePictures]:
        @lru_cache(kept)
        def open_pictures(scene: int) -> ScenePictures:
            return ScenePictures(self._scene(scene).open_view())

        def open_once(scene: int) -> ScenePictures:
            with self._opening:
                return open_pictures(scene)

        return open_once

    def _place(self, number: int) -> Json:
        """What never changes of a scene's map: its scale and its zones."""
        view = self._scene(number).open_view()
        scene = view.scene
        zones = self._review.zones
        on_scene = [zones[row] for row in rows_in_areas(Shapes(), scene, zones)]
        return {
            "metres": scene.resolution and scene.resolution[0],
            "extent": view.extent.bounds if view.area else None,
            "zones": [messages.describe_zone(zone.name, zone.on(scene)) for zone in on_scene],
        }
