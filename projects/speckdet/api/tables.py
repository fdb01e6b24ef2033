"""The table of `compare` as Markdown, LaTeX or CSV. In each, a run's name stays plain text."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from speckdet.prediction.formats.csv import as_text

Rows = Sequence[Mapping[str, Any]]

_TITLES = {
    "precision": "Precision",
    "recall": "Recall",
    "count_error": "Count error (%)",
    "position_error": "Position error (px)",
}
_LATEX_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {letter: "{" + letter + "}" for letter in "[*"}  # After \\ these would be its arguments.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def markdown(rows: Rows) -> str:
    header, *body = _cells(rows, _markdown_text, "{mean:z.1f}", "{mean:z.1f} ± {deviation:.1f}")
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *body))


def latex(rows: Rows) -> str:
    """A `tabular` that needs no package."""
    table = _cells(rows, _latex_text, "${mean:z.1f}$", r"${mean:z.1f} \pm {deviation:.1f}$")
    header, *body = (" & ".join(cells) + r" \\" for cells in table)
    begin = r"\begin{tabular}{l" + "r" * (len(table[0]) - 1) + "}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def as_csv(rows: Rows) -> str:
    """The mean and the deviation each have a column, so that they stay numbers."""
    keys = list(rows[0]["mean"])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["model", "runs", *(name for key in keys for name in (key, f"{key}_sd"))])
    for row in rows:
        values = [row[statistic][key] for key in keys for statistic in ("mean", "deviation")]
        rounded = [None if value is None else round(value, 3) for value in values]
        writer.writerow([as_text(_one_line(row["name"])), len(row["runs"]), *rounded])
    return text.getvalue()


TABLES: dict[str, Callable[[Rows], str]] = {"markdown": markdown, "latex": latex, "csv": as_csv}


def _cells(
    rows: Rows, escape: Callable[[str], str], of_one: str, of_several: str
) -> list[list[str]]:
    """The header, and then the rows. The last two are the formats of a score."""
    keys = list(rows[0]["mean"])
    table = [["Model", "Runs", *(escape(_TITLES.get(key, key)) for key in keys)]]
    for row in rows:
        cells = [escape(_one_line(row["name"])), str(len(row["runs"]))]
        for key in keys:
            mean = row["mean"][key]
            deviation = row["deviation"][key]
            pattern = of_one if deviation is None else of_several
            cells.append("-" if mean is None else pattern.format(mean=mean, deviation=deviation))
        table.append(cells)
    return table


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$!]", r"\\\g<0>", text)


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX_ESCAPES))  # TeX joins them to a dash.
