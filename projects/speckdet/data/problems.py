"""What is wrong with a data set, gathered so that all of it is reported at once."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from speckdet.errors import SpeckDetError

logger = logging.getLogger(__name__)

Severity = Literal["repaired", "warning", "error"]
SEVERITIES = get_args(Severity)
#: How many problems of one kind are shown.
EXAMPLES = 3


@dataclass(frozen=True)
class Problem:
    severity: Severity
    kind: str
    file: Path
    message: str
    where: str = ""  # "line 3", "annotation 17"
    split: str | None = None  # None: it concerns the whole set

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.where else ''}{self.where}: {self.message}"


class Problems(list[Problem]):
    def report(
        self,
        kind: str,
        file: Path,
        message: str,
        where: str = "",
        split: str | None = None,
        severity: Severity = "error",
    ) -> None:
        self.append(Problem(severity, kind, file, message.removeprefix(f"{file}: "), where, split))


def in_brief(problems: Iterable[Problem]) -> list[str]:
    """A text for each kind of problem: their number and a few examples. Errors come last."""
    kinds = defaultdict(list)
    for problem in sorted(dict.fromkeys(problems), key=lambda p: SEVERITIES.index(p.severity)):
        kinds[problem.severity, problem.kind].append(problem)
    texts = []
    for (severity, kind), alike in kinds.items():
        if len(alike) <= EXAMPLES:
            texts += [f"{severity}: {problem}" for problem in alike]
        else:
            heading = f"{severity}: {len(alike):,} problems of the kind {kind}, such as:"
            texts.append("\n  ".join([heading, *map(str, alike[:EXAMPLES])]))
    return texts


def log_problems(problems: Sequence[Problem]) -> None:
    """For a command that goes on: any error among them is in a split that it doesn't use."""
    for text in in_brief(problem for problem in problems if problem.severity != "error"):
        logger.warning("%s", text)
    for text in in_brief(problem for problem in problems if problem.severity == "error"):
        logger.warning("In an unused split, %s", text)


def raise_errors(problems: Iterable[Problem], source: Path) -> None:
    errors = [problem for problem in problems if problem.severity == "error"]
    if errors:
        lines = [f"{source} has errors:", *in_brief(errors)]
        if len(errors) > EXAMPLES:
            lines.append("`speckdet check --json` lists them all.")
        raise SpeckDetError("\n".join(lines))
