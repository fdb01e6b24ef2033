"""`compare`: several runs on the same labelled ground, as a table and a picture."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from speckdet.api.tables import as_csv, latex, markdown
from speckdet.api.trials import Request, Trial, prepare_trial, run_trial
from speckdet.data.dataset import area_of
from speckdet.data.options import LabelOptions
from speckdet.errors import SpeckDetError
from speckdet.evaluation.comparison import ScoredRun, cautions_for, recipe_of, table_rows
from speckdet.files import write_bytes, write_json
from speckdet.imagery.view import View
from speckdet.inference.options import Options
from speckdet.machine import place_in_group
from speckdet.own_files import OwnFiles, Writer, make_output_folder
from speckdet.structures.kinds import KIND_NAMES, Kind
from speckdet.visualization.drawing import save_picture
from speckdet.visualization.side_by_side import Marks, marks_of, side_by_side

logger = logging.getLogger(__name__)

#: Each one's table, the form of a caution under it, and its encoding. The byte-order mark is what
#: makes Excel read UTF-8.
_TABLE_FILES = {
    "table.md": (markdown, "\n{}\n", "utf-8"),
    "table.tex": (latex, "% {}\n", "utf-8"),
    "table.csv": (as_csv, "", "utf-8-sig"),
}
_SCORES = "comparison.json"
_PICTURE = "detections.png"


def compare(
    runs: str | Path | Sequence[str | Path],
    data: str | Path,
    *,
    split: str | None = None,
    output: str | Path | None = None,
    threshold: float | None = None,
    classes: Sequence[str] | None = None,
    match_distance: float | None = None,
    as_published: bool = False,
    format: str | None = None,
    class_field: str | None = None,
    aoi: str | Path | None = None,
    unlabelled: Literal["empty", "skip"] | None = None,
    shape: Kind | None = None,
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
    config_file: str | Path | Sequence[str | Path] | None = None,
) -> dict[str, Any]:
    """Score several models on the same images. Runs that differ only in their seed share a row.

        result = speckdet.compare(["runs/a", "runs/b"], "my-data", split="test")
        print([(row["name"], row["mean"]["AP"]) for row in result["rows"]])

    Args:
        runs: Run folders, or whatever else `Detector.load` takes.
        output: A folder for table.md, table.tex, table.csv, comparison.json and detections.png.
        data, split, threshold, classes, match_distance, as_published, format, class_field, aoi,
            unlabelled, shape, bands, band_names, value_scale, value_offset, unit, resolution,
            resample, zoom, tile, overlap, augment, device, mixed_precision: As for `evaluate`.
        config_file: The code of the runs' own blocks: one config for all, or one for each run.

    Returns:
        What `speckdet compare --json` prints. Each of its "rows" has a "name", its "runs", and the
        "mean" and "deviation" of their scores. Under "runs" is what `evaluate` gives for each.
        "cautions" lists what a reader of the table has to know.

    Raises:
        SpeckDetError: As `evaluate` does; or the models can't be scored on the same ground, or one
            is given twice.
    """
    request = Request(
        data=str(data),
        split=split,
        classes=classes,
        as_published=as_published,
        labels=LabelOptions(
            format=format,
            class_field=class_field,
            aoi=aoi,
            unlabelled=unlabelled,
            shape=shape,
            match_distance=match_distance,
        ),
        options=Options(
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
        ),
        device=device,
        mixed_precision=mixed_precision,
        config_file=None,
    )
    models = [str(runs)] if isinstance(runs, str | os.PathLike) else list(map(str, runs))
    if not models:
        raise SpeckDetError("There is nothing to compare. Pass at least one run.")
    files = _claimed(Path(output)) if output else None
    scored, marks, views = _score_all(models, _config_files(config_file, len(models)), request)
    rows = table_rows(scored)
    scores = {run.model: run.scores for run in scored}
    result = {"rows": rows, "runs": scores, "cautions": cautions_for(scored)}
    if files and place_in_group()[0] == 0:
        columns = {row["name"]: marks[row["runs"][0]] for row in rows}
        _write(files, result, views, columns)
    return result


def _config_files(given: str | Path | Sequence[str | Path] | None, runs: int) -> list[str | None]:
    if not given:
        return [None] * runs
    files: list[str | None] = (
        [str(given)] if isinstance(given, str | os.PathLike) else [*map(str, given)]
    )
    if len(files) not in (1, runs):
        raise SpeckDetError(
            f"There are {len(files)} config files for {runs} runs. Pass --config-file once for "
            "all runs, or once for each, in their order."
        )
    return files * (runs // len(files))


def _claimed(output: Path) -> OwnFiles:
    files = OwnFiles(output)
    files.claim([*_TABLE_FILES, _SCORES, _PICTURE])
    make_output_folder(output)
    return files


def _score_all(
    models: Sequence[str], config_files: Sequence[str | None], request: Request
) -> tuple[list[ScoredRun], dict[str, Marks], list[View]]:
    """One at a time, so that the networks need not fit into memory together. Also gives what is
    drawn of each, and the first one's views.
    """
    scored: list[ScoredRun] = []
    marks = {}
    first = None
    given: dict[object, str] = {}
    for model, config_file in zip(models, config_files):
        logger.info("Model %d of %d: %s", len(scored) + 1, len(models), model)
        trial = prepare_trial(model, replace(request, config_file=config_file))
        first = first or trial
        _require_same_ground(first, trial)
        seed = trial.record["config"]["train"]["seed"] if trial.record else None
        if (key := (recipe_of(model, trial.record), config_file, seed)) in given:
            raise SpeckDetError(
                f"{given[key]} and {model} have the same settings, data and seed, which would make "
                "the deviation look too small. Leave one out, or train it with another train.seed."
            )
        given[key] = model
        evaluation, scores = run_trial(trial)
        scored.append(ScoredRun(model, trial.record, scores, config_file))
        marks[model] = marks_of(evaluation.verdicts, trial.thresholds)
    assert first is not None
    return scored, marks, first.views


def _require_same_ground(first: Trial, other: Trial) -> None:
    shapes = [KIND_NAMES[trial.dataset.shape] for trial in (first, other)]
    if shapes[0] != shapes[1]:
        raise SpeckDetError(
            f"{first.model} would be scored as {shapes[0]}, and {other.model} as {shapes[1]}. "
            "Choose one shape for all with --shape, such as --shape point."
        )
    if first.dataset.classes != other.dataset.classes:
        raise SpeckDetError(
            f"{first.model} and {other.model} were trained on different classes of this data. "
            "Choose those to score with --classes."
        )
    if _ground(first) != _ground(other):
        raise SpeckDetError(
            f"{first.model} and {other.model} would be scored on different ground of "
            f"{first.dataset.root}, since they were trained on different parts of it or read it "
            "differently. Pass a --split that none has seen, or --as-published for all its images."
        )


def _ground(trial: Trial) -> list[tuple[Path, bytes, float]]:
    return [(sample.path, area_of(sample).wkb, sample.match_distance) for sample in trial.samples]


def _write(
    files: OwnFiles, result: dict[str, Any], views: Sequence[View], columns: dict[str, Marks]
) -> None:
    writers: dict[str, Writer] = {
        _SCORES: lambda path: write_json(path, result, indent=1),
        _PICTURE: lambda path: save_picture(path, side_by_side(views, columns)),
    }
    for name, (table, caution, encoding) in _TABLE_FILES.items():
        text = table(result["rows"]) + "".join(map(caution.format, result["cautions"]))
        content = text.encode(encoding, errors="replace")
        writers[name] = partial(write_bytes, content=content)
    files.write(writers)
    logger.info("Tables and picture: %s", files.folder)
