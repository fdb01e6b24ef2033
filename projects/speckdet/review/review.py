"""`Review`: a model that a person has taught, and a count that they have checked."""

import copy
import math
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from speckdet.api.areas import AreaOfInterest, areas_of
from speckdet.api.findings import Findings
from speckdet.api.models import runner_for
from speckdet.counting.estimate import windows_needed
from speckdet.data.discovery.review_record import GROUND
from speckdet.errors import SpeckDetError
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.prediction.visits import check_visits
from speckdet.review import deliverables, figures, layers
from speckdet.review.detection import Detection, Progress
from speckdet.review.folder import (
    Request,
    Subject,
    copy_without_work,
    model_record,
    open_folder,
    stored_model,
)
from speckdet.review.scenes import as_paths, find_scene
from speckdet.review.session import Session
from speckdet.review.teaching.coach import Coach
from speckdet.review.teaching.status import TeachingStatus
from speckdet.review.teaching.trainer_process import TrainerProcess
from speckdet.review.untaught import Description
from speckdet.review.window import ReviewWindow, as_objects
from speckdet.structures.detections import Detections
from speckdet.structures.kinds import Kind


class Review:
    """Correct a few dozen small windows, and get a total with a 95 % interval.

        review = speckdet.Review("DIR", ["scene.tif"], model="airplanes")
        window = review.next("count")
        review.submit(window, boxes, names)  # `window.proposals`, as corrected
        review.estimate()

    Without a model, `submit` a few examples, and then take turns at `teach()` and `next("teach")`.

    `Review("DIR")` opens it again. Any thread may call any method. Those about windows and totals
    wait until detection has ended.

    Args:
        folder: Where it is stored.
        inputs, model, threshold, aoi, visits, and those from `bands` on: As for `predict`.
        classes, shape, object_size: Without a model: what to look for, and its usual length in
            px. They are ["object"], "box" and 12 by default.
        overrides: Changes to the config that teaching uses, as for `train`.
        seed: For the random draw. By default each review has another sample.
        wait: False returns at once, and detects in a thread. See `progress`.

    Raises:
        SpeckDetError: An input can't be read, or the folder holds a review of something else.
    """

    def __init__(
        self,
        folder: str | Path,
        inputs: str | Path | Sequence[str | Path] = (),
        *,
        model: str | Path | Runner | None = None,
        classes: Sequence[str] | None = None,
        shape: Kind | None = None,
        object_size: float | None = None,
        overrides: Sequence[str] = (),
        threshold: float | None = None,
        aoi: AreaOfInterest | None = None,
        visits: str | None = None,
        seed: int | None = None,
        wait: bool = True,
        bands: Sequence[int] | None = None,
        band_names: Sequence[str] | None = None,
        value_scale: float | None = None,
        value_offset: float | None = None,
        unit: str | None = None,
        resolution: float | None = None,
        resample: bool = True,
        zoom: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
        augment: bool = False,
        device: str = "auto",
        mixed_precision: bool = True,
        config_file: str | Path | None = None,
    ):
        check_visits(visits)
        options = Options(
            threshold=threshold,
            bands=bands,
            band_names=band_names,
            value_scale=value_scale,
            value_offset=value_offset,
            unit=unit,
            resolution=resolution,
            resample=resample,
            zoom=zoom,
            tile=tile,
            overlap=overlap,
            augment=augment,
            find_scale=True,
        )
        zones = areas_of(aoi)
        runner = runner_for(model, config_file, device, mixed_precision) if model else None
        named = model_record(model, runner) if model and runner else None
        self.folder = Path(folder)
        paths = as_paths(inputs)
        description = Description(classes, shape, object_size)
        subject = open_folder(
            self.folder, Request(paths, named, options, zones, visits, description)
        )
        self.scenes = subject.scenes
        self.zones = subject.zones
        self._paths = paths
        self._device = device
        self._overrides = [overrides] if isinstance(overrides, str) else overrides
        self._open_session(subject)
        self._session.start_with(threshold, seed)
        if (self.folder / GROUND).exists():
            self._session.load()
        else:
            runner = runner or stored_model(self.folder, subject.header, device, mixed_precision)
            self._session.detect(Detection(self.folder, subject, runner), wait)

    @property
    def classes(self) -> list[str]:
        return self._session.subject.header.classes

    @property
    def shape(self) -> Kind:
        return self._session.subject.header.shape

    @property
    def model_name(self) -> str | None:
        """Of the model whose candidates cover the ground, if there is one yet."""
        model = self._session.subject.header.model
        return model.name if model.is_trained else None

    @property
    def lowest_score(self) -> float:
        return self._session.subject.header.lowest_score

    def describe(
        self,
        classes: Sequence[str] | None = None,
        shape: Kind | None = None,
        object_size: float | None = None,
    ) -> None:
        """Changes what a review without a model looks for, until its first window is saved."""
        self._session.describe(Description(classes, shape, object_size))

    def progress(self) -> Progress:
        return self._session.progress()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether detection has ended by then. If it failed, this raises its error."""
        return self._session.wait(timeout)

    @property
    def visits(self) -> list[str]:
        """Their names. Until detection has ended, there is one."""
        return self._session.ground.visits if self._session.ground else [""]

    def candidates(self, scene: int, bounds: Sequence[float] | None = None) -> Detections:
        """All that the model has found in a scene so far, from `lowest_score` up."""
        return self._session.candidates(find_scene(self.scenes, scene).number, bounds)

    @property
    def thresholds(self) -> list[float]:
        with self._session.journal() as journal:
            return list(journal.thresholds)

    @property
    def frozen(self) -> bool:
        """Whether the sample is drawn, which fixes the thresholds."""
        with self._session.journal() as journal:
            return journal.drawn

    def set_threshold(self, threshold: float | Mapping[str, float] | None) -> None:
        """For all classes, or by name. None goes back to the model's own."""
        self._session.set_threshold(threshold)

    def next(self, purpose: str = "count", visit: int | str | None = None) -> ReviewWindow | None:
        """The next window to "count" or to "teach", until that is submitted or skipped. None if
        none is left. The first one to count fixes the model and its thresholds.
        """
        if purpose == "teach":
            with self._session.desk() as desk:
                number = desk.lessons.hand_out()
                return None if number is None else desk.window(number)
        if purpose != "count":
            raise SpeckDetError(f'There are no windows for {purpose!r}. Pass "count" or "teach".')
        with self._session.counting_desk() as desk:
            desk.freeze()
            coming = desk.coming(1, visit)
            return desk.window(coming[0]) if coming else None

    def upcoming(
        self, count: int = 1, visit: int | str | None = None, purpose: str = "count"
    ) -> list[ReviewWindow]:
        """Those after the next, to read their pixels ahead."""
        with self._session.desk() as desk:
            if purpose == "teach":
                numbers = desk.lessons.coming(count + 1)
            else:
                numbers = desk.coming(count + 1, visit)
            return [desk.window(number) for number in numbers[1:]]

    def teach(self, seconds: float = math.inf) -> Path:
        """Trains for a round on the finished windows, and returns the model's file.

        Raises:
            SpeckDetError: No object is marked, counting has begun, or the training install is
                missing.
        """
        self._run_round(is_final=False, seconds=seconds)
        return self.folder / MODEL_NAME

    def finish(self) -> Path:
        """Trains at full length, also on the unlabelled ground, and searches all of that. Returns
        and raises as `teach` does.
        """
        status = self.teaching()
        if status.behind or not status.rounds:
            self.teach()
        self._run_round(is_final=True)
        self._session.adopt()
        return self.folder / MODEL_NAME

    def teaching(self) -> TeachingStatus:
        """How often recent proposals were right, and whether more windows still help."""
        return self._session.teaching_status()

    def window(self, id: int, revision: int | None = None) -> ReviewWindow:
        """As it is now. Raises StaleWindowError if it is no longer at this `revision`."""
        with self._session.desk() as desk:
            return desk.window(id, revision)

    def window_at(self, source: str | Path | int, x: float, y: float) -> ReviewWindow:
        """The one at a pixel of a scene, which is given by its path, its name or its number."""
        with self._session.desk() as desk:
            return desk.window(desk.ground.window_at(find_scene(self.scenes, source), x, y))

    def reviewed(self, scene: int | None = None) -> list[ReviewWindow]:
        """Those that are done or skipped, oldest first."""
        with self._session.desk() as desk:
            entries = desk.journal.entries.values()
            return [desk.window(entry.window) for entry in entries if scene in (None, entry.scene)]

    def around(self, window: ReviewWindow, margin: float) -> Findings:
        """The objects of other windows within `margin` px, as corrected."""
        with self._session.desk() as desk:
            return desk.around(window.id, np.add(window.bounds, np.repeat([-margin, margin], 2)))

    def submit(
        self, window: ReviewWindow, geometry: ArrayLike, names: Sequence[str] | None = None
    ) -> ReviewWindow:
        """Saves all the objects of a window. Any that is centred outside it is left out.

        Args:
            geometry: A row for each object, in the scene's pixels, as in `proposals.geometry`.
            names: The class of each. They may be left out if there is only one class.

        Raises:
            StaleWindowError: The window has been changed since it was handed out.
            SpeckDetError: The objects are malformed, or they could not be saved.
        """
        return self._save(window, as_objects(geometry, names, self.classes, self.shape))

    def skip(self, window: ReviewWindow) -> ReviewWindow:
        """For "can't tell". A drawn window then counts by the model, and widens the interval."""
        return self._save(window, None)

    def undo(self, window: ReviewWindow | None = None) -> ReviewWindow | None:
        """Takes back the last submit or skip, which has to be that of `window` if it is given."""
        with self._session.desk() as desk, desk.journal.changing():
            number = desk.undo(window)
            return None if number is None else desk.window(number)

    def estimate(self, zones: bool = True) -> dict[str, Any]:
        """What `speckdet count --json` prints."""
        session = self._session
        with session.counting_desk() as desk:
            counter = session.zones if zones else None
            return figures.figures(session.subject, self.visits, desk.tallies, counter)

    def windows_needed(self, precision: float = 0.1, visit: int | str | None = None) -> int | None:
        """About how many more it takes for ±`precision` of the total. None without an interval.

        It is 0 if that is reached, or if skipped windows alone keep the interval wider.
        """
        if not precision >= 0:
            raise SpeckDetError(f"precision is {precision}. Pass a share, such as 0.1 for 10 %.")
        with self._session.counting_desk() as desk:
            needed = [
                windows_needed(each.estimate(), precision, each.window_count - len(each.entries()))
                for each in desk.tallies_for(visit)
            ]
        return None if None in needed else sum(filter(None, needed))

    def history(self, visit: int | str = 0, name: str | None = None) -> list[dict[str, Any]]:
        """The estimate as the sample grew, for one class or for all."""
        if name not in (None, *self.classes):
            raise SpeckDetError(f"This review has no class {name!r}.")
        with self._session.counting_desk() as desk:
            column = -1 if name is None else self.classes.index(name)
            return figures.history(desk.tallies_for(visit)[0], column)

    def draw_for_qgis(self, size: int) -> list[Path]:
        """Writes the open windows among each visit's first `size` as a GeoPackage to correct.
        Opening the review again reads the corrections.
        """
        with self._session.counting_desk() as desk:
            return layers.hand_out(desk, size, deliverables.provenance_of(desk))

    def write(self, formats: Sequence[str] = ()) -> list[Path]:
        """The table of counts, the corrected objects and the zones. `formats` are `predict`'s."""
        formats = [formats] if isinstance(formats, str) else formats
        with self._session.counting_desk() as desk:
            survey = deliverables.survey_of(desk, self._session.subject.zones, self.estimate())
            reviewed = deliverables.write_reviewed(desk)
        return [*deliverables.write_summary(self.folder, survey, formats), *reviewed]

    def fresh_copy(self, folder: str | Path, seed: int | None = None) -> Self:
        """A review of the same detections with a sample of its own, as for a second person."""
        other = copy.copy(self)
        other.folder = Path(folder)
        with self._session.counting_desk() as desk:
            other._open_session(copy_without_work(other.folder, self._session.subject, desk.ground))
            other._session.start_with(None, seed)
            other._session.begin(desk.ground)
            other.set_threshold(dict(zip(self.classes, desk.journal.thresholds)))
        return other

    def close(self) -> None:
        """Stops detection and training, and brings `reviewed.gpkg` up to date. Nothing is lost
        without it.
        """
        self.coach.close()
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_session(self, subject: Subject) -> None:
        self._session = Session(self.folder, subject, self._device)
        start_process = partial(
            TrainerProcess, self.folder, self._paths, self._overrides, self._device
        )
        self._teacher: Any = None
        self._teaching = threading.Lock()
        #: It teaches in the background, for the page.
        self.coach = Coach(self._session, start_process)

    def _run_round(self, is_final: bool, seconds: float = math.inf) -> None:
        self._session.check_teachable()
        from speckdet.review.teaching.rounds import Teacher  # Only this needs torch.

        with self._teaching:
            self._teacher = self._teacher or Teacher(self._session, self._overrides)
            self._teacher.run_round(is_final, seconds)

    def _save(self, window: ReviewWindow, objects: Detections | None) -> ReviewWindow:
        with self._session.desk() as desk, desk.journal.changing():
            desk.check(window.id, window.revision)
            desk.save(window.id, objects)
            return desk.window(window.id)
