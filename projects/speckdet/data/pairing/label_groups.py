"""Vector files that hold the labels of several scenes or dates."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from speckdet.data.formats.label_file import GroundLayer, LabelFile
from speckdet.data.pairing.scene_choice import SceneChoice
from speckdet.imagery.geo.dates import dates_in_names, day_in


def label_groups(file: LabelFile, choice: SceneChoice) -> list[tuple[Path, LabelFile]]:
    """Each with the path that it would have as a file of its own. They share their problems."""
    groups: dict[str, list[GroundLayer]] = {}
    if not choice.named(file.path):
        groups = _by_scene(file, choice) or _by_date(file, choice)
    return [
        (file.path.with_name(f"{name}{file.path.suffix}"), replace(file, layers=layers))
        for name, layers in groups.items()
    ] or [(file.path, file)]


def _by_scene(file: LabelFile, choice: SceneChoice) -> dict[str, list[GroundLayer]]:
    """If each layer is named for another scene."""
    groups = {re.sub(r"[/\\]", "_", layer.name): [layer] for layer in file.layers}
    scenes = {tuple(choice.named(file.path.with_name(f"{n}{file.path.suffix}"))) for n in groups}
    return groups if () not in scenes and len(scenes) == len(groups) > 1 else {}


def _by_date(file: LabelFile, choice: SceneChoice) -> dict[str, list[GroundLayer]]:
    """If the layers' names, or a field, divide all shapes among several dates."""
    groups = defaultdict(list)
    dates = dates_in_names([Path(f"{layer.name}.layer") for layer in file.layers])
    several_dates = len(set(dates)) > 1
    for layer, date in zip(file.layers, dates):
        if date and several_dates:
            groups[date].append(layer._replace(name=re.sub(r"[-_. ]*\d[-_. \d]*", "", layer.name)))
        elif by_day := _by_field(layer, choice):
            for day, shapes in by_day.items():
                groups[day].append(shapes)
        else:
            return {}
    return groups if len(groups) > 1 else {}


def _by_field(layer: GroundLayer, choice: SceneChoice) -> dict[str, GroundLayer]:
    """A field counts if all its values are scenes' dates. Others say when a shape was drawn."""
    if len(choice.scene_dates) < 2:
        return {}
    for column in layer.fields.values():
        values = column.astype(str).tolist()
        if all(choice.dated(day_in(value) or value) for value in dict.fromkeys(values)):
            days = {value: day_in(value) or value for value in set(values)}
            rows_of = defaultdict(list)
            for row, value in enumerate(values):
                rows_of[days[value]].append(row)
            return {day: _rows_of(layer, np.array(rows)) for day, rows in rows_of.items()}
    return {}


def _rows_of(layer: GroundLayer, rows: np.ndarray) -> GroundLayer:
    fields = {name: column[rows] for name, column in layer.fields.items()}
    return layer._replace(geometries=layer.geometries[rows], fields=fields)
