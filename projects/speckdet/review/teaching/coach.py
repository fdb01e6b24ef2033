"""Keeping the model up with the person, in the background."""

import logging
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

from speckdet.errors import SpeckDetError
from speckdet.review.session import Session
from speckdet.review.teaching.trainer_process import TrainerProcess

logger = logging.getLogger(__name__)

#: "teach" goes on with a round after each change. "adopt" takes the latest model as it is.
Goal = Literal["rest", "teach", "finish", "adopt"]
_POLL_SECONDS = 0.2


class Activity(NamedTuple):
    goal: Goal
    #: None while it waits for more windows.
    task: str | None
    share: float
    #: Why the last job failed. It is None again once one succeeds.
    error: str | None


class Coach:
    """No method waits for the trainer. After a failure, it tries again when a window is saved or
    a goal is set.
    """

    def __init__(self, session: Session, start_process: Callable[[], TrainerProcess]):
        self._session = session
        self._start_process = start_process
        self.activity = Activity("rest", None, 0, None)
        self.process: TrainerProcess | None = None
        self._failed_at: int | None = None
        self._is_finishing = False
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)

    def aim_for(self, goal: Goal) -> None:
        """Any other goal breaks off a Finish that is under way."""
        if goal in ("teach", "finish"):
            self._session.check_teachable()
        with self._lock:
            if self._is_finishing and goal != "finish" and self.process:
                self.process.kill()
            self._failed_at = None
            self.activity = self.activity._replace(goal=goal, error=None)
            if self._thread.ident is None:
                self._thread.start()

    @cached_property
    def obstacle(self) -> str | None:
        """Why the review, as it was opened, can't be taught."""
        try:
            self._session.check_teachable()
        except SpeckDetError as error:
            return str(error)
        return None

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self.process:
                self.process.kill()

    def _work(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            goal = self.activity.goal
            revision = None
            try:
                with self._session.journal() as journal:
                    revision = journal.revisions.total()
                    if journal.drawn:
                        self._reached(goal, "rest")
                        goal = "rest"
                if goal != "rest" and revision != self._failed_at:
                    self._work_on(goal)
                elif self.process:
                    self._end_process()
            except Exception as error:  # The page goes on, whatever has failed.
                if not isinstance(error, SpeckDetError | OSError):
                    logger.exception("Teaching failed.")
                self._end_process()
                if goal == self.activity.goal:  # Else it was broken off, or is no longer needed.
                    self._failed_at = revision
                    self._report(error=str(error) or type(error).__name__)
                    self._reached(goal, "teach" if goal == "teach" else "rest")
            self._is_finishing = False
            self._report(task=None)
        self._end_process()

    def _work_on(self, goal: Goal) -> None:
        if goal == "adopt":
            self._report(task="Images", share=0)
            self._session.adopt()
            return self._reached(goal, "rest")
        with self._lock:
            if self._closed.is_set():
                return
            process = self.process = self.process or self._start_process()
            self._is_finishing = goal == "finish"
        if goal == "finish":
            self._run(process, "finish")
            self._reached(goal, "rest")
        elif self._session.teaching_status().behind or process.has_ended:
            self._run(process, "round")

    def _run(self, process: TrainerProcess, job: str) -> None:
        self._report(task="Starting", share=0)
        process.run(job, lambda task, share: self._report(task=task, share=share))
        self._report(error=None)

    def _reached(self, goal: Goal, then: Goal) -> None:
        with self._lock:
            if self.activity.goal == goal:
                self.activity = self.activity._replace(goal=then)

    def _report(self, **changes: object) -> None:
        with self._lock:
            self.activity = self.activity._replace(**changes)  # type: ignore[arg-type]

    def _end_process(self) -> None:
        """It holds PyTorch's memory."""
        with self._lock:
            if self.process:
                self.process.close()
            self.process = None
