"""What is wrong with a data set, gathered so that all of it is reported at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from speckdet.errors import SpeckDetError

Severity = Literal["error", "repaired", "warning"]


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


def raise_errors(problems: list[Problem], source: Path) -> None:
    errors = [f"  {problem}" for problem in problems if problem.severity == "error"]
    if len(errors) > 50:
        errors[50:] = [f"  and {len(errors) - 50} more, which `speckdet check` lists"]
    if errors:
        raise SpeckDetError("\n".join([f"{source} has errors:", *errors]))
