"""Handing out windows and taking them back, once detection has ended."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import shapely

from speckdet.api.findings import Findings
from speckdet.data.discovery.review_record import Drawn, Entry, Header, Purpose
from speckdet.errors import SpeckDetError
from speckdet.review.ground import Ground
from speckdet.review.journal import Journal
from speckdet.review.tally import Tally, draw_windows, tallies_of
from speckdet.review.teaching.lessons import Lessons
from speckdet.review.window import ReviewWindow, StaleWindowError, objects_of
from speckdet.structures.detections import Detections


class Desk:
    """One thread uses it at a time."""

    def __init__(self, folder: Path, header: Header, ground: Ground, journal: Journal):
        self.folder = folder
        self.header = header
        self.ground = ground
        self.journal = journal
        self._adopted = journal.adopted
        self.lessons = Lessons(folder, header, ground, journal)
        self._tallies: list[Tally] = []

    @property
    def tallies(self) -> list[Tally]:
        """One for each visit."""
        journal = self.journal
        first = self._tallies[0] if self._tallies else None
        if not first or (first.thresholds, first.drawn) != (journal.thresholds, journal.drawn):
            self._tallies = tallies_of(self.folder, self.ground, journal, self.header.classes)
        return self._tallies

    def tallies_for(self, visit: int | str | None) -> list[Tally]:
        """That of a visit by its place or name, or else all."""
        names = self.ground.visits
        if visit is None:
            return self.tallies
        if visit not in (*names, *range(len(names))):
            raise SpeckDetError(f"There is no visit {visit!r}. There are: {', '.join(names)}.")
        return [self.tallies[names.index(visit) if isinstance(visit, str) else visit]]

    def freeze(self) -> None:
        """Draws the sample, unless that has been done."""
        if self.journal.drawn:
            return
        with self.journal.changing():
            if self.journal.has_newer_model or self._adopted != self.journal.adopted:
                raise SpeckDetError("The model has just been taught again. Try once more.")
            if not self.journal.drawn:
                draw_windows(self.folder, self.ground, self.journal.thresholds, self.header.seed)
                self.journal.append(Drawn())

    def coming(self, count: int, visit: int | str | None) -> list[int]:
        """The next windows to count. Visits take turns, so that their samples stay of one size."""
        turns = [
            (tally.size + step, tally.visit, window)
            for tally in self.tallies_for(visit)
            for step, window in zip(range(count), tally.waiting())
        ]
        return [window for *_, window in sorted(turns)[:count]]

    def window(self, number: int, revision: int | None = None) -> ReviewWindow:
        self.check(number, revision)
        ground = self.ground
        scene = ground.scenes[ground.grid.scene_of(number)]
        entry = self.journal.entries.get(number)
        is_done = self._is_done(number)
        return ReviewWindow(
            id=number,
            revision=self.journal.revisions[number],
            scene=scene.number,
            visit=scene.visit,
            source=scene.source,
            bounds=ground.grid.bounds(number),
            area=ground.area_of(number),
            proposals=self.findings(scene.number, self.proposals(number)),
            labels=self.findings(scene.number, self.objects(number)) if is_done else None,
            state=entry.state if entry else "open",
            purpose=self._purpose(number),
            object_side=ground.settled[scene.number].object_side,
        )

    def check(self, number: int, revision: int | None) -> None:
        shares = self.ground.shares
        if not (
            isinstance(number, int | np.integer) and 0 <= number < len(shares) and shares[number]
        ):
            raise SpeckDetError(f"This review has no window {number!r}.")
        if revision not in (None, self.journal.revisions[number]):
            raise StaleWindowError(
                "This window has been changed elsewhere, such as in another tab, and stays as it "
                "was saved there. Open it again to change it."
            )

    def findings(self, scene: int, found: Detections) -> Findings:
        return Findings.of(found, self.ground.scenes[scene].view, self.header.classes, None)

    def proposals(self, number: int) -> Detections:
        """Until counting begins, an open window has those of the latest model that was taught."""
        if self.journal.drawn or number in self.journal.entries:
            return self.ground.in_window(number).above(self.journal.thresholds)
        return self.lessons.proposals(number)

    def objects(self, number: int) -> Detections:
        """The person's if the window is done, and otherwise the model's."""
        if self._is_done(number):
            return objects_of(self.journal.entries[number], self.header.classes, self.header.shape)
        return self.proposals(number)

    def around(self, number: int, bounds: np.ndarray) -> Findings:
        """The other windows' objects within some bounds. Around a lesson, only the person's:
        an early model's proposals say little of where objects are.
        """
        scene = self.ground.grid.scene_of(number)
        others = self.ground.grid.under(scene, bounds.tolist()).ravel().tolist()
        if self._purpose(number) == "teach":
            others = [other for other in others if self._is_done(other)]
        found = self.joined([self.objects(other) for other in others if other != number])
        return self.findings(scene, found.centred_in(shapely.box(*bounds)))

    def inside(self, number: int, objects: Detections) -> Detections:
        """Those that are a window's own."""
        scene = self.ground.scenes[self.ground.grid.scene_of(number)]
        centres = objects.centres
        on_scene = ((centres >= 0) & (centres <= [scene.width, scene.height])).all(axis=1)
        in_window = self.ground.grid.locate(scene.number, centres) == number
        return objects[on_scene & in_window].centred_in(self.ground.area_of(number))

    def save(self, number: int, objects: Detections | None, imported: str | None = None) -> None:
        """Within `journal.changing`. With no `objects`, the window is skipped."""
        ground = self.ground
        scene = ground.scenes[ground.grid.scene_of(number)]
        scene.check_unchanged()
        before = self.journal.entries.get(number)
        purpose = self._purpose(number, was_drawn=imported is not None)
        drawn_before = self.tallies[scene.visit].size if purpose != "count" else 0
        if before and before.state == "done":
            if objects is None and purpose != "count":
                # The draw may have passed over it, and the sample would then end there.
                raise SpeckDetError(
                    "This window is finished and was not drawn, so it can't be skipped. "
                    "Correct it again, or undo it."
                )
            drawn_before = before.drawn_before
        kept = Detections() if objects is None else self.inside(number, objects)
        verdicts = None
        if purpose == "teach" and objects is not None:
            verdicts = self.lessons.judge(number, kept)
            if verdicts is None and before:  # It was proposed before a restart.
                verdicts = before.verdicts
        area = ground.area_of(number)
        entry = Entry(
            window=int(number),
            scene=scene.number,
            bounds=ground.grid.bounds(number),
            state="skipped" if objects is None else "done",
            purpose=purpose,
            time=_now(),
            area=None if area is None else shapely.to_wkb(area, hex=True),
            geometry=kept.geometry.tolist(),
            names=[self.header.classes[each] for each in kept.classes.tolist()],
            drawn_before=drawn_before,
            imported=imported,
            verdicts=verdicts,
        )
        self.journal.append(entry)

    def reopen(self, number: int) -> None:
        """Within `journal.changing`. For a window whose tick in a GeoPackage has been removed."""
        entry = msgspec.structs.replace(self._opened(number), imported="unticked", time=_now())
        self.journal.append(entry)

    def undo(self, expected: ReviewWindow | None) -> int | None:
        """Within `journal.changing`. Returns the window that it took back."""
        number, before = self.journal.changes[-1] if self.journal.changes else (None, None)
        revision = None if number is None else self.journal.revisions[number]
        if expected and (expected.id, expected.revision) != (number, revision):
            raise StaleWindowError(
                "Something else has been saved since, such as in another tab, so nothing is undone."
            )
        if number is None:
            return None
        entry = before or self._opened(number)
        self.journal.append(msgspec.structs.replace(entry, undo=True, time=_now()))
        return number

    def corrected(self, scene: int, windows: Iterable[int]) -> Detections:
        """A scene's objects: the person's in these windows, and the model's elsewhere."""
        ground = self.ground
        reviewed = list(windows)
        rows = ground.rows(*ground.grid.starts[scene : scene + 2])
        others = ground.candidates[rows][~np.isin(ground.windows[rows], reviewed)]
        return self.joined([others.above(self.journal.thresholds), *map(self.objects, reviewed)])

    def joined(self, parts: Sequence[Detections]) -> Detections:
        return Detections.join(parts).as_kind(self.header.shape)

    def _opened(self, number: int) -> Entry:
        entry = self.journal.entries[number]
        return msgspec.structs.replace(entry, state="open", geometry=[], names=[], verdicts=None)

    def _is_done(self, number: int) -> bool:
        entry = self.journal.entries.get(number)
        return entry is not None and entry.state == "done"

    def _purpose(self, number: int, was_drawn: bool = False) -> Purpose:
        entry = self.journal.entries.get(number)
        if entry and entry.is_settled:
            return entry.purpose
        if was_drawn or self.tallies[self.ground.visit_of[number]].current() == number:
            return "count"
        return "teach" if number in self.lessons.offers and not self.journal.drawn else "picked"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
