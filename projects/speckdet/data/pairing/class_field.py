"""Which field of vector labels holds the class, told by what the fields hold."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from speckdet.data.formats.fields import IGNORE_FIELDS, class_text
from speckdet.data.formats.label_file import GroundLayer, LabelFile
from speckdet.data.formats.table_header import plain
from speckdet.imagery.geo.dates import day_in

#: A field of one of these names is the class, unless it names each feature.
_CERTAIN = ("class", "class_name", "classname", "category", "label")
_LIKELY = re.compile(r"class|klass|categ|label|type|kind|species|name|code")
_NEVER = re.compile(
    r"(^|_)(date|time|file|filename|path|source|image|scene|tile|layer|user|author|annotator|editor"
    r"|by|notes?|comments?|description|status|split|colou?r|fill|stroke|style|styleurl|icon"
    r"|altitudemode|confidence|score|uuid|guid|globalid)(_|$)"
)


class _Field(NamedTuple):
    name: str
    values: list[str | None]
    names_each_feature: bool

    @property
    def distinct(self) -> set[str]:
        return {value for value in self.values if value}

    @property
    def is_numeric(self) -> bool:
        return all(re.fullmatch(r"[-+\d.e]+", value) for value in self.distinct)


def class_fields(
    files: Sequence[LabelFile], stated: str | None
) -> dict[tuple[str, ...], str | None]:
    """By a layer's field names. All layers with the same ones are judged together."""
    alike = defaultdict(list)
    for file in files:
        for layer in (layer for layer in file.layers if len(layer.geometries)):
            alike[tuple(layer.fields)].append((file, layer))
    chosen: dict[tuple[str, ...], str | None] = {}
    for names, members in alike.items():
        file = members[0][0]
        chosen[names] = None
        try:
            if stated is None:
                chosen[names] = _find([layer for _, layer in members])
            elif spelled := [name for name in (stated.lower(), plain(stated)) if name in names]:
                chosen[names] = spelled[0]
            elif stated.lower() != "none":
                raise ValueError(
                    f'it has no field "{stated}", only: {", ".join(names) or "none"}. Correct '
                    "--class-field."
                )
        except ValueError as error:
            file.report("class-field", str(error))
            continue
        if stated is None and chosen[names] is None:
            message = (
                'no field holds a class, so shapes go by their layer\'s name, or are all "object".'
            )
            file.report("unnamed-classes", message, severity="warning")
        elif stated is None and chosen[names] not in _CERTAIN:
            message = (
                f'the class is read from its field "{chosen[names]}". --class-field names another.'
            )
            file.report("class-field", message, severity="repaired")
    return chosen


def _find(layers: Sequence[GroundLayer]) -> str | None:
    """Of layers with the same fields. Raises ValueError, with the remedy, if several could be."""
    fields = [_field(name, layers) for name in layers[0].fields if name not in IGNORE_FIELDS]
    usable = {field.name: field for field in fields if not field.names_each_feature}
    if certain := [name for name in _CERTAIN if name in usable]:
        return certain[0]
    possible = [field for field in usable.values() if _could_be_a_class(field)]
    likely = [field for field in possible if _LIKELY.search(field.name)]
    rivals = [field for field in likely if len(field.distinct) > 1]
    # Words that divide the shapes may be classes in another language, or who drew them.
    doubtful = (
        [f for f in possible if len(f.distinct) > 1 and not f.is_numeric] if not rivals else []
    )
    if not (group := rivals or doubtful or likely):
        return None
    best = min(group, key=lambda field: (field.is_numeric, field.name not in ("type", "name")))
    others = [field for field in group if not _divide_alike(field, best)]
    if others or doubtful:
        names = " or ".join(f'"{field.name}"' for field in (best, *others))
        raise ValueError(
            f"the class could be its field {names}. Pass --class-field with the field that is, or "
            "with none if all shapes are one class."
        )
    return best.name


def _field(name: str, layers: Sequence[GroundLayer]) -> _Field:
    columns = [[class_text(value) for value in layer.fields[name].tolist()] for layer in layers]
    filled = [[value for value in column if value] for column in columns]
    # Each layer may count its features from the start, so they are looked at one by one.
    distinct = sum(len(set(own)) for own in filled)
    total = sum(map(len, filled))
    pairs = total - sum(map(bool, filled))
    words = {re.sub(r"\d+", "", value) for own in filled for value in own}
    counted = len(words) == 1 and any(re.search(r"[^\W\d]", word) for word in words)
    least = 20 if name in _CERTAIN[:4] else 1 if counted else 3 if _LIKELY.search(name) else 2
    names_each = pairs >= least and total - distinct <= 0.1 * pairs
    return _Field(name, [value for column in columns for value in column], names_each)


def _could_be_a_class(field: _Field) -> bool:
    values = field.distinct
    return (
        0 < len(values) <= 200
        and 2 * field.values.count(None) < len(field.values)
        and not _NEVER.search(field.name)
        and not any(day_in(value) or value.startswith(("[", "{")) for value in values)
        and not any(re.fullmatch(r"-?\d*\.\d+", value) for value in values)
    )


def _divide_alike(first: _Field, second: _Field) -> bool:
    return (
        len(set(zip(first.values, second.values)))
        == len(set(first.values))
        == len(set(second.values))
    )
