"""Run a model over files and folders, and write what it finds."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from speckdet import progress
from speckdet.data.formats.area_files import read_areas
from speckdet.imagery.io.sources import find_sources
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.machine import from_all_processes, place_in_group
from speckdet.own_files import make_output_folder
from speckdet.prediction.job import Job, Outcome, Outputs, Task
from speckdet.prediction.summary import Counted, Summary, withdraw_summary
from speckdet.threads import ordered_map

logger = logging.getLogger(__name__)


class Predictions(NamedTuple):
    #: For each input: its "input", and its "counts", "files" and "notes", or its "error".
    images: list[dict[str, Any]]
    #: By class, of all inputs together. An object that several maps show counts once.
    counts: dict[str, int]


def predict_all(
    runner: Runner,
    inputs: Sequence[str | Path],
    outputs: Outputs,
    options: Options,
    aoi: str | Path | None = None,
) -> Predictions:
    """Several processes share out the inputs, and the tiles of large ones. The first writes the
    summary, and has the counts.
    """
    sources = find_sources(inputs, stack_bands=runner.info.scaling.source_bands > 1)
    areas = read_areas(Path(aoi)) if aoi else []
    summary = Summary(outputs.folder, outputs.formats) if len(sources) > 1 or areas else None
    job = Job(runner, sources, outputs, options, areas)
    tasks = list(zip(sources, job.ledger.names(sources)))
    # No process may write before all have seen the folder as it was.
    tasks = from_all_processes(tasks)[0]
    make_output_folder(outputs.folder)
    outcomes = _run_all(job, tasks, runner.network.threads)
    done = [Counted(o.entry["input"], o.entry.get("counts"), o.part) for o in outcomes]
    counts = Counter(dict.fromkeys(runner.classes, 0))
    if summary and place_in_group()[0] == 0:
        counts.update(summary.write(done, runner.info, runner.thresholds(options.threshold), areas))
    elif done and not summary:
        counts.update(done[0].counts or {})
        if job.ledger.changed_a_result:
            withdraw_summary(outputs.folder)
    return Predictions([outcome.entry for outcome in outcomes], dict(counts))


def _run_all(job: Job, tasks: list[Task], threads: int) -> list[Outcome]:
    rank, world = place_in_group()
    rows = range(rank, len(tasks), world)
    said = set[str]()
    alone = threads < 2 or len(rows) < 2 * threads
    results = ordered_map(
        partial(job.run, alone=alone), tasks[rank::world], 0 if alone else threads
    )
    own = {
        row: _logged(o, said) for o, row in zip(progress.track(results, "Images", len(rows)), rows)
    }
    outcomes = {row: o for share in from_all_processes(own) for row, o in share.items()}
    for row in sorted(row for row, outcome in outcomes.items() if outcome is None):
        outcomes[row] = _logged(job.run_together(tasks[row]), said)
    return [outcome for _, outcome in sorted(outcomes.items()) if outcome]


def _logged(outcome: Outcome | None, said: set[str]) -> Outcome | None:
    """A note is logged for the first input that has it."""
    entry = outcome.entry if outcome else {}
    if "error" in entry:
        logger.error("%s", entry["error"])
    for note in (note for note in entry.get("notes", ()) if note not in said):
        logger.info("%s: %s.", entry["input"], note)
        said.add(note)
    return outcome
