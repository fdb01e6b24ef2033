"""An open review: its detection while that runs, and then its desk, for any number of threads."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from pathlib import Path

import msgspec

from speckdet.data.discovery.review_record import HEADER, Adopted, Thresholds, write_record
from speckdet.errors import SpeckDetError
from speckdet.inference.runner import Runner
from speckdet.machine import TRAINING_INSTALL, has_training_install
from speckdet.review.deliverables import write_reviewed
from speckdet.review.desk import Desk
from speckdet.review.detection import Detection, Progress
from speckdet.review.folder import (
    Subject,
    describe_again,
    lowest_score_for,
    model_record,
    model_to_improve,
    with_model,
)
from speckdet.review.ground import Ground, candidates_path
from speckdet.review.journal import Journal
from speckdet.review.layers import take_back
from speckdet.review.teaching.lessons import COUNTING_HAS_BEGUN
from speckdet.review.teaching.status import TeachingStatus, status_of
from speckdet.review.untaught import Description
from speckdet.review.zones import ZoneCounter
from speckdet.structures.detections import Detections

logger = logging.getLogger(__name__)

#: Above any that detection reaches.
_FINAL_VERSION = 2**31
#: Detection stops between tiles. A stalled read must not keep a program from ending.
_STOP_SECONDS = 10


class Session:
    """
    Attributes:
        start: What the review was started with.
        subject: The same, but with the model that counts now, which teaching may have made.
    """

    def __init__(self, folder: Path, subject: Subject, device: str):
        self.folder = folder
        self.device = device
        self.start = subject
        self.subject = subject
        self.ground: Ground | None = None
        self._journal = Journal(folder, subject.header.id, subject.info.thresholds)
        self._revisions_at_start = self._journal.revisions.total()
        self._adopted: Adopted | None = None
        self._lock = threading.RLock()
        self._ended = threading.Event()
        self._detection: Detection | None = None
        self._error: Exception | None = None

    def start_with(self, threshold: float | None, seed: int | None) -> None:
        """Both are stored. So the same command again keeps a threshold that was set since."""
        header = self.start.header
        if threshold is not None and threshold != header.threshold:
            self.set_threshold(threshold)
            header = msgspec.structs.replace(header, threshold=float(threshold))
        if seed is not None:
            if not isinstance(seed, Integral) or seed < 0:
                raise SpeckDetError(f"seed is {seed!r}. Pass a whole number from 0 up.")
            header = msgspec.structs.replace(header, seed=int(seed))
        if header != self.start.header and not self._journal.drawn:
            with self._journal.changing():
                write_record(self.folder / HEADER, header)
            self.start = self.start._replace(header=header)
            self.subject = self.start

    def load(self) -> None:
        """Of a folder whose detection has ended: the candidates of the model that counts now."""
        adopted = self._journal.adopted
        if adopted:
            self.subject = with_model(self.start, self.folder, adopted.model, adopted.lowest_score)
        ground = Ground.read(self.folder, self.subject.scenes, adopted.round if adopted else 0)
        self._adopted = adopted
        self.begin(ground)

    def begin(self, ground: Ground) -> None:
        """With detection done."""
        self._desk = Desk(self.folder, self.subject.header, ground, self._journal)
        self.zones = ZoneCounter(self.subject.zones, ground, self.subject.header)
        take_back(self._desk)
        self.ground = ground
        self._detection = None
        self._ended.set()

    def detect(self, detection: Detection, wait: bool) -> None:
        self._detection = detection
        if wait:
            self.begin(detection.run())
        else:
            threading.Thread(target=self._detect_aside, args=[detection], daemon=True).start()

    def wait(self, timeout: float | None) -> bool:
        if self._ended.wait(timeout) and self._error:
            raise self._error
        return self.ground is not None

    def progress(self) -> Progress:
        if detection := self._detection:
            return detection.progress()._replace(error=str(self._error) if self._error else None)
        with self.journal() as journal:
            version = _FINAL_VERSION + (journal.adopted.round if journal.adopted else 0)
        return Progress(True, 1.0, len(self.subject.scenes), None, version)

    def candidates(self, scene: int, bounds: Sequence[float] | None) -> Detections:
        if detection := self._detection:
            found = detection.found(scene)
        else:
            with self.desk() as desk:
                found = desk.ground.in_scene(scene, bounds)
        if bounds is None:
            return found
        centres = found.centres
        return found[((centres >= bounds[:2]) & (centres < bounds[2:])).all(axis=1)]

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """Up to date with other processes, and for this thread alone."""
        with self._lock:
            self._journal.refresh()
            if self.ground and self._journal.adopted != self._adopted:
                self.load()
            yield self._journal

    @contextmanager
    def desk(self) -> Iterator[Desk]:
        """Likewise, once detection has ended."""
        self.wait(None)
        with self.journal():
            yield self._desk

    @contextmanager
    def counting_desk(self) -> Iterator[Desk]:
        """Likewise, once the latest model has searched all the ground."""
        self.adopt()
        with self.desk() as desk:
            if not desk.header.model.is_trained:
                raise SpeckDetError(
                    f"{self.folder} has no model to count with. Teach one with `speckdet review`, "
                    "or start a review with --model."
                )
            yield desk

    def describe(self, description: Description) -> None:
        with self.desk() as desk:
            if self.start.header.model.is_trained:
                raise SpeckDetError("This review has a model, which has its own classes.")
            self.start, ground = describe_again(self.folder, self.start, desk.ground, description)
            self.subject = self.start
            self._journal = Journal(self.folder, self.start.header.id, self.start.info.thresholds)
            self.begin(ground)

    def check_teachable(self) -> None:
        with self.journal() as journal:
            if journal.drawn:
                raise SpeckDetError(COUNTING_HAS_BEGUN)
            is_first_round = not journal.rounds
        if not has_training_install():
            raise SpeckDetError(f"Teaching {TRAINING_INSTALL}")
        if is_first_round:
            model_to_improve(self.folder, self.start.header)

    def teaching_status(self) -> TeachingStatus:
        with self.journal() as journal:
            return status_of(journal, self.subject.header.classes)

    def adopt(self) -> None:
        """Searches all the ground with the model of the last round, unless that has been done.
        Meanwhile other threads may use the review.
        """
        with self.desk() as desk:
            if not desk.journal.has_newer_model:
                return
            with desk.journal.changing():
                number = len(desk.journal.rounds)
                runner = Runner.load(self.folder.resolve(), self.device)
        model = model_record(self.folder, runner)
        thresholds = runner.info.thresholds
        adopted = Adopted(number, model, lowest_score_for(*thresholds), thresholds)
        subject = with_model(self.start, self.folder, model, adopted.lowest_score)
        ground = Detection(self.folder, subject, runner, self.ground).run_again()
        with self.journal() as journal, journal.changing():
            earlier = journal.adopted
            if earlier and earlier.round >= number:  # Another thread or process was quicker.
                return
            ground.write(self.folder, number)
            journal.append(adopted)
            if earlier:
                candidates_path(self.folder, earlier.round).unlink(missing_ok=True)

    def set_threshold(self, threshold: float | Mapping[str, float] | None) -> None:
        with self.journal() as journal, journal.changing():
            header = self.subject.header
            if threshold is None:
                threshold = dict(zip(header.classes, self.subject.info.thresholds))
            elif not isinstance(threshold, Mapping):
                threshold = dict.fromkeys(header.classes, threshold)
            for name, value in threshold.items():
                if name not in header.classes:
                    raise SpeckDetError(f"This review has no class {name!r}.")
                if not (isinstance(value, Real) and header.lowest_score <= float(value) <= 1):
                    raise SpeckDetError(
                        f"threshold is {value!r}. Set it from {header.lowest_score:g} to 1."
                    )
            scores = dict(zip(header.classes, journal.thresholds)) | dict(threshold)
            thresholds = [float(score) for score in scores.values()]
            if thresholds == journal.thresholds:
                return
            if journal.drawn:
                raise SpeckDetError(
                    f"{self.folder}: counting has begun, so the threshold stays as it is. The "
                    "corrections make up for it. For another, start a review in another folder."
                )
            journal.append(Thresholds(thresholds))

    def close(self) -> None:
        if detection := self._detection:
            detection.stop.set()
            self._ended.wait(_STOP_SECONDS)
        if self.ground and self._journal.revisions.total() != self._revisions_at_start:
            try:
                with self.desk() as desk:
                    write_reviewed(desk)
            except SpeckDetError as error:  # The journal has it all.
                logger.warning("%s", error)

    def _detect_aside(self, detection: Detection) -> None:
        try:
            self.begin(detection.run())
        except Exception as error:  # Whoever waits gets it.
            self._error = error
            self._ended.set()
