"""What goes to a client: a review's objects and estimates, through the writers of `predict`."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from speckdet.counting.estimate import LEAST_WINDOWS
from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.areas import Area
from speckdet.imagery.geo.footprints import outline
from speckdet.own_files import SUMMARY, OwnFiles, locked
from speckdet.prediction.formats import INPUT_FORMATS, OUTPUT_FORMATS, SUMMARY_FORMATS
from speckdet.prediction.provenance import Provenance
from speckdet.prediction.summary import Summary
from speckdet.prediction.survey import CountedInput, Figure, Survey, Total
from speckdet.review.desk import Desk
from speckdet.review.layers import TO_CORRECT, write_windows
from speckdet.words import counted

logger = logging.getLogger(__name__)

_REVIEWED = "reviewed.gpkg"
_DRAW = (
    "The ground was then divided into {all_windows:,} small windows, of which {windows:,} were "
    "drawn at random, and a person corrected the objects in those. Every window had a chance, and "
    "it was higher where mistakes were more likely."
)
_INTERVAL = (
    "Corrected windows count exactly. The others count by the model, adjusted for the mistakes in "
    "the drawn windows, each weighted by its chance of being drawn. The true count lies within the "
    "interval about 95 times in 100, if the corrections themselves are right."
)
_NO_INTERVAL = (
    f"An interval takes {LEAST_WINDOWS} drawn windows, or all that there are. A total without one "
    "is only the model's count, adjusted for any mistakes seen so far, and its error is unknown."
)
_EXACT = (
    "A neural network searched the imagery. A person then checked all of the ground, and corrected "
    "its objects. So the totals are exact, if the corrections themselves are right."
)
_ZONES = (
    "Each zone is estimated by itself, so the zones need not add up to the total. A zone without "
    "an interval has too few drawn windows. Its figure is only the model's count, adjusted for "
    "the mistakes seen anywhere, and its error is unknown."
)
_MAP = (
    "The map and its density show the model's detections, with the person's corrections where "
    "there are any. So the objects on the map need not add up to the estimated totals."
)


def provenance_of(desk: Desk) -> Provenance:
    model = desk.header.model
    thresholds = dict(zip(desk.header.classes, desk.journal.thresholds))
    return Provenance(model.name, model.identity.partition(" ")[0], thresholds)


def survey_of(desk: Desk, zones: Sequence[Area], figures: dict[str, Any]) -> Survey:
    done = defaultdict(list)
    for entry in desk.journal.entries.values():
        if entry.state == "done":
            done[entry.scene].append(entry.window)
    inputs = [
        CountedInput(
            scene.name,
            scene.open_view(),
            outline(scene.view.scene) if scene.area is None else scene.area,
            desk.corrected(scene.number, done[scene.number]),
            settled.visit,
            settled.date,
        )
        for scene, settled in zip(desk.ground.scenes, desk.ground.settled)
    ]
    visits = figures["visits"]
    totals = [_total(visit["name"], None, visit) for visit in visits]
    for zone in range(len(zones)):
        totals += [_total(visit["name"], zone, visit["zones"][zone]) for visit in visits]
    return Survey(inputs, desk.header.classes, zones, totals, provenance_of(desk), _method(figures))


def write_summary(folder: Path, survey: Survey, formats: Sequence[str]) -> list[Path]:
    for name in formats:
        if name not in OUTPUT_FORMATS:
            raise SpeckDetError(f"There is no format {name}. Use {', '.join(OUTPUT_FORMATS)}.")
        pictures = [each.name for each in survey.inputs if not each.view.scene.ground]
        if pictures and OUTPUT_FORMATS[name].needs_map:
            raise SpeckDetError(f"{pictures[0]} is not georeferenced, which {name} needs.")
    with locked(folder):
        formats = list(dict.fromkeys([*formats, *_written_formats(folder)]))
        return Summary(folder, formats, has_zones=bool(survey.zones)).write(survey)


def _written_formats(folder: Path) -> list[str]:
    """Their files would go out of date, and someone may be using them."""
    files = OwnFiles(folder / SUMMARY)
    present = [Path(name) for name in files.names if files.untouched(name)]
    layers = [
        name for name, kind in INPUT_FORMATS.items() if Path(f"merged{kind.suffix}") in present
    ]
    suffixes = {path.suffix for path in present}
    return layers + [name for name, kind in SUMMARY_FORMATS.items() if kind.suffix in suffixes]


def write_reviewed(desk: Desk) -> list[Path]:
    """The reviewed windows on maps, for a look in QGIS."""
    scenes = desk.ground.scenes
    entries = desk.journal.entries.values()
    windows = [entry.window for entry in entries if scenes[entry.scene].view.scene.ground]
    files = OwnFiles(desk.folder)
    if not windows:
        files.remove_all_but(())
        return []
    path = desk.folder / _REVIEWED
    if path.exists() and not files.untouched(_REVIEWED):
        logger.warning(
            "%s has been edited, so it is left as it is. Its edits are not counted: make them on "
            "the page, or in %s.gpkg, which --draw writes. Move it to get a new one.",
            path,
            TO_CORRECT,
        )
        return []
    write = partial(write_windows, desk=desk, windows=windows, provenance=provenance_of(desk))
    files.write({_REVIEWED: write})
    return [path]


def _total(visit: str, zone: int | None, row: dict[str, Any]) -> Total:
    if row["all"] is None:
        return Total(visit, zone, {}, None)
    by_class = {name: _figure(figure) for name, figure in row["estimates"].items()}
    note = row["note"] or ""
    if _is_exact(row):
        note = "exact: a person checked all of this ground"
    elif note and not row["windows"]:
        note = f"not checked: the model's count alone; {note}"
    return Total(visit, zone, by_class, _figure(row["all"]), note)


def _is_exact(row: dict[str, Any]) -> bool:
    return row["all"]["low"] is not None and row["all"]["low"] == row["all"]["high"]


def _figure(figure: dict[str, Any]) -> Figure:
    return Figure(figure["total"], figure["low"], figure["high"])


def _method(figures: dict[str, Any]) -> list[str]:
    visits = [visit for visit in figures["visits"] if visit["all"]]
    if all(map(_is_exact, visits)):
        return [_EXACT]
    all_windows = sum(visit["all_windows"] for visit in visits)
    draw = "No windows have been drawn at random and corrected."
    if figures["windows"]:
        draw = _DRAW.format(windows=figures["windows"], all_windows=all_windows)
    paragraphs = [f"A neural network searched the imagery. {draw}"]
    if any(visit["all"]["low"] is not None for visit in visits):
        paragraphs.append(_INTERVAL)
    if any(visit["all"]["low"] is None for visit in visits):
        paragraphs.append(_NO_INTERVAL)
    if any(visit["zones"] for visit in visits):
        paragraphs.append(_ZONES)
    if figures["skipped"]:
        paragraphs.append(
            f"In {figures['skipped']:,} of the drawn windows the person could not tell. Those "
            "count by the model, and widen the interval."
        )
    if figures["picked"]:
        paragraphs.append(
            f"The reviewer also corrected {counted(figures['picked'], 'window')} chosen by hand, "
            "or to teach the model. Such a window counts exactly, and is no part of the sample."
        )
    if out_of_turn := sum(visit["out_of_turn"] for visit in visits):
        paragraphs.append(
            f"The reviewer answered {counted(out_of_turn, 'drawn window')} out of turn. Such a "
            "window is not yet part of the random sample."
        )
    return [*paragraphs, _MAP]
