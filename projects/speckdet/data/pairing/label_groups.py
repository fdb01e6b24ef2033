"""Vector files that hold the labels of several scenes or dates."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from speckdet.data.formats.label_file import GroundLayer, LabelFile
from speckdet.data.pairing.scene_choice import SceneChoice
from speckdet.imagery.geo.dates import dates_in_names, day_in, same_date


def portions(file: LabelFile, choice: SceneChoice) -> list[tuple[Path, LabelFile]]:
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
    for layer, date in zip(file.layers, dates):
        if date and len(set(dates)) > 1:
            groups[date].append(layer._replace(name=re.sub(r"[-_. ]*\d[-_. \d]*", "", layer.name)))
        elif parts := list(_by_field(layer, choice.scene_dates)):
            for own, part in parts:
                groups[own].append(part)
        else:
            return {}
    return groups if len(groups) > 1 else {}


def _by_field(layer: GroundLayer, known: set[str]) -> Iterator[tuple[str, GroundLayer]]:
    """A field counts if all its values are scenes' dates. Others say when a shape was drawn."""
    for column in layer.fields.values() if len(known) > 1 else ():
        values, rows = np.unique(column.astype(str), return_inverse=True)
        days = [day_in(value) or value for value in values[:1000].tolist()]
        if len(days) == len(values) and all(
            len(day) > 3 and any(same_date(day, date) for date in known) for day in days
        ):
            for day in set(days):
                chosen = np.array(days)[rows] == day
                fields = {name: own[chosen] for name, own in layer.fields.items()}
                yield day, layer._replace(geometries=layer.geometries[chosen], fields=fields)
            return
