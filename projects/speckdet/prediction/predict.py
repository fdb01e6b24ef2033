"""Run a model over files and folders, and write what it finds."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from speckdet import progress
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area, area_on
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.products.safe import is_product
from speckdet.imagery.io.sources import Source, find_sources
from speckdet.imagery.io.urls import is_url
from speckdet.imagery.notes import log_by_kind
from speckdet.imagery.scene import Scene
from speckdet.imagery.view import pixels_to_search
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.machine import from_all_processes, place_in_group
from speckdet.own_files import locked
from speckdet.prediction.formats import SUMMARY_FORMATS
from speckdet.prediction.job import Job, Outcome, Outputs, Task
from speckdet.prediction.summary import InputRow, Summary, withdraw_summary
from speckdet.prediction.survey import Survey, counted_inputs, tally
from speckdet.prediction.visits import ONLY_VISIT, check_visits
from speckdet.prediction.zones import zone_rows
from speckdet.threads import ordered_map
from speckdet.words import counted

logger = logging.getLogger(__name__)

_EXAMPLES = 3
_SIZED = 16
_METHOD = [
    "A neural network searched the imagery tile by tile, and gave each object that it found a "
    "score from 0 to 1. Those that reach their class's threshold are counted.",
    "These are the model's counts, which nobody has checked. It misses some objects and mistakes "
    "other things for them, and more so on imagery unlike what it learned from.",
]


class Predictions(NamedTuple):
    #: For each input: its "input", and its "counts", "files", "notes" and whether any of it was
    #: "searched", or its "error".
    images: list[dict[str, Any]]
    #: By class, of all inputs together, with each object once. None if they are several visits,
    #: or if no ground was searched.
    counts: dict[str, int] | None
    #: The "name" and "counts" of each visit. Those are None if none of its ground was searched.
    visits: list[dict[str, Any]]
    #: With an area of interest, a row for each of its polygons and each visit.
    zones: list[dict[str, Any]]


def predict_all(
    runner: Runner,
    inputs: Sequence[str | Path | Scene],
    outputs: Outputs,
    options: Options,
    areas: Sequence[Area] = (),
    visits: str | None = None,
) -> Predictions:
    """Several processes share out the inputs, and the tiles of large ones. The first writes the
    summary, and has the counts.
    """
    check_visits(visits)
    sources = find_sources(inputs, stack_bands=runner.info.scaling.source_bands > 1)
    runner.plan_for(_pixels_of(sources, runner, options, areas), options)
    job = Job(runner, outputs, options, areas)
    with _locked_by_first(outputs.folder):
        summary = None
        if len(sources) > 1 or areas or SUMMARY_FORMATS.keys() & outputs.formats:
            summary = Summary(outputs.folder, outputs.formats, has_zones=bool(areas))
        tasks = list(map(Task, sources, job.ledger.names(sources)))
        # No process may write before all have seen the folder as it was.
        tasks = from_all_processes(tasks)[0]
        outcomes = _run_all(job, tasks, runner.network.threads)
        entries = [outcome.entry for outcome in outcomes]
        is_first = place_in_group()[0] == 0
        if is_first:
            log_by_kind((e["input"], note) for e in entries for note in e.get("notes", ()))
        if summary and is_first:
            survey = _survey(runner, job, outcomes, areas, visits)
            summary.write(survey, _input_rows(outcomes, survey))
            return _predictions(entries, survey)
        # A folder that now has a single image may have had more when its summary was written.
        if is_first and (job.ledger.changed_a_result or any(map(_is_folder, inputs))):
            withdraw_summary(outputs.folder)
    counts = _counts_if_searched(entries[0]) if entries and not summary else None
    return Predictions(entries, counts, [{"name": ONLY_VISIT, "counts": counts}], [])


def _pixels_of(
    sources: Sequence[Source], runner: Runner, options: Options, areas: Sequence[Area]
) -> Iterator[float]:
    """In all, about as many as will be searched. Only a few of the sources are opened."""
    sample = sources[:: 1 + len(sources) // _SIZED]
    for source in sample:
        with suppress(SpeckDetError), open_scene(source) as scene:  # Its own turn reports that.
            share = area_on(areas, scene).area / (scene.width * scene.height) if areas else 1
            pixels = pixels_to_search(scene, runner.info.input_spec, options)
            yield share * pixels * len(sources) / len(sample)


def _is_folder(name: str | Path | Scene) -> bool:
    if isinstance(name, Scene) or is_url(name):
        return False
    return Path(name).is_dir() and not is_product(Path(name))


@contextmanager
def _locked_by_first(folder: Path) -> Iterator[None]:
    """If it is refused, all processes stop."""
    with ExitStack() as stack:
        refusal = None
        if place_in_group()[0] == 0:
            try:
                stack.enter_context(locked(folder))
            except SpeckDetError as error:
                refusal = error
        if refusal := from_all_processes(refusal)[0]:
            raise refusal
        yield


def _run_all(job: Job, tasks: list[Task], threads: int) -> list[Outcome]:
    rank, world = place_in_group()
    rows = range(rank, len(tasks), world)
    failures = Counter[str]()
    alone = threads < 2 or len(rows) < 2 * threads
    results = ordered_map(
        partial(job.run, alone=alone), tasks[rank::world], 0 if alone else threads
    )
    share = {}
    for outcome, row in zip(progress.track(results, "Images", len(rows)), rows):
        share[row] = _logged(outcome, failures)
    outcomes = {row: each for share in from_all_processes(share) for row, each in share.items()}
    for row in sorted(row for row, outcome in outcomes.items() if outcome is None):
        outcomes[row] = _logged(job.run_together(tasks[row]), failures)
    if more := sum(max(0, count - _EXAMPLES) for count in failures.values()):
        logger.error("%s failed likewise. --json has every error.", counted(more, "more input"))
    return [outcome for _, outcome in sorted(outcomes.items()) if outcome]


def _logged(outcome: Outcome | None, failures: Counter[str]) -> Outcome | None:
    """Counts `failures` by kind, and logs the first few of each as they happen."""
    if outcome and (error := outcome.entry.get("error")):
        name = outcome.entry["input"]
        kind = re.sub(r"\d", "", error.replace(name, "").replace(Path(name).name, ""))
        failures[kind] += 1
        if failures[kind] <= _EXAMPLES:
            logger.error("%s", error)
    return outcome


def _survey(
    runner: Runner, job: Job, outcomes: Sequence[Outcome], areas: Sequence[Area], visits: str | None
) -> Survey:
    done = [outcome for outcome in outcomes if outcome.coverage]
    try:
        inputs = counted_inputs(
            [outcome.entry["input"] for outcome in done],
            [outcome.coverage for outcome in done if outcome.coverage],
            [outcome.found for outcome in done],
            runner.info,
            list(job.provenance.thresholds.values()),
            visits,
        )
    except SpeckDetError as error:
        withdraw_summary(job.ledger.folder)
        raise SpeckDetError(
            f"{error} Each input's own result is written, and --skip-existing keeps it."
        ) from error
    method = list(_METHOD)
    if failed := len(outcomes) - len(done):
        method.append(f"The count lacks {counted(failed, 'input')} that could not be read.")
    totals = tally(inputs, runner.classes, areas)
    return Survey(inputs, runner.classes, areas, totals, job.provenance, method)


def _input_rows(outcomes: Sequence[Outcome], survey: Survey) -> list[InputRow]:
    inputs = iter(survey.inputs)
    rows = []
    for entry, coverage, _ in outcomes:
        if coverage:
            each = next(inputs)
            rows.append(InputRow(entry["input"], _counts_if_searched(entry), each.date, each.visit))
        else:
            rows.append(InputRow(entry["input"]))
    return rows


def _counts_if_searched(entry: dict[str, Any]) -> dict[str, int] | None:
    return entry["counts"] if entry.get("searched") else None


def _predictions(entries: list[dict[str, Any]], survey: Survey) -> Predictions:
    visits = [total for total in survey.totals if total.zone is None]
    counts = [
        {name: int(figure.count) for name, figure in visit.by_class.items()} or None
        for visit in visits
    ]
    return Predictions(
        entries,
        counts[0] if len(visits) == 1 else None,
        [{"name": visit.visit, "counts": each} for visit, each in zip(visits, counts)],
        zone_rows(survey),
    )
