"""Which field of vector labels, or column of a table, holds the class, told by what they hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from speckdet.data.formats.fields import IGNORE_FIELDS, class_text, plain
from speckdet.data.formats.label_file import LabelFile
from speckdet.imagery.geo.dates import day_in

#: The values of each field, by its name in lower case.
Table = Mapping[str, Sequence[Any]]
#: The field that holds the class, by the names of all of a table's fields.
ClassFields = dict[tuple[str, ...], str | None]
#: A field of one of these names is the class, unless it names each feature.
_CERTAIN = ("class", "classname", "category", "label", "labelname", "categoryname")
CLASS_WORDS = re.compile(r"class|klass|categ|label|type|kind|species|name|code")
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


def class_fields(tables: Iterable[tuple[LabelFile, Table]], choice: str | None) -> ClassFields:
    """By `--class-field`, or else by their values. All tables with the same fields are judged
    together. What is unclear, or worth knowing, is reported on the first one's file.
    """
    alike = defaultdict(list)
    first_file: dict[tuple[str, ...], LabelFile] = {}
    for file, table in tables:
        alike[tuple(table)].append(table)
        first_file.setdefault(tuple(table), file)
    return {names: _choose(first_file[names], alike[names], choice) for names in alike}


def _choose(file: LabelFile, tables: Sequence[Table], choice: str | None) -> str | None:
    names = list(tables[0])
    if choice is not None:
        chosen = next((name for name in names if plain(name) == plain(choice)), None)
        if chosen is None and choice.lower() != "none":
            known = ", ".join(names) or "none"
            message = f'it has no field "{choice}", only: {known}. Correct --class-field.'
            file.report("class-field", message)
        return chosen
    try:
        chosen = _find(tables)
    except ValueError as error:
        file.report("class-field", str(error))
        return None
    if chosen is None:
        naming = "go by their layer's name" if len(file.layers) > 1 else 'are all "object"'
        message = f"no field holds a class, so its shapes {naming}."
        file.report("unnamed-classes", message, severity="warning")
    elif [name for name in names if plain(name) in _CERTAIN] != [chosen]:
        message = f'the class is read from its field "{chosen}". --class-field names another.'
        file.report("class-field", message, severity="repaired")
    return chosen


def _find(tables: Sequence[Table]) -> str | None:
    """Raises ValueError, with the remedy, if several could be."""
    fields = [_field(name, tables) for name in tables[0] if name not in IGNORE_FIELDS]
    usable = {plain(field.name): field for field in fields if not field.names_each_feature}
    if certain := [name for name in _CERTAIN if name in usable]:
        return usable[certain[0]].name
    possible = [field for field in usable.values() if _could_be_a_class(field)]
    likely = [field for field in possible if CLASS_WORDS.search(field.name)]
    rivals = [field for field in likely if len(field.distinct) > 1]
    # Words that divide the shapes may be classes in another language, or who drew them.
    doubtful = [f for f in possible if len(f.distinct) > 1 and not f.is_numeric and not rivals]
    if not (group := rivals or doubtful or likely):
        return None
    best = min(
        group, key=lambda field: (field.is_numeric, field.name != "type", field.name != "name")
    )
    others = [field for field in group if not _divide_alike(field, best)]
    if others or doubtful:
        names = " or ".join(f'"{field.name}"' for field in (best, *others))
        raise ValueError(
            f"the class could be its field {names}. Pass --class-field with the field that is, or "
            "with none if all shapes are one class."
        )
    return best.name


def _field(name: str, tables: Sequence[Table]) -> _Field:
    columns = [[class_text(value) for value in table[name]] for table in tables]
    filled = [[value for value in column if value] for column in columns]
    # Each layer may count its features from the start, so they are looked at one by one.
    distinct = sum(len(set(values)) for values in filled)
    total = sum(map(len, filled))
    pairs = total - sum(map(bool, filled))
    words = {re.sub(r"\d+", "", value) for values in filled for value in set(values)}
    is_counted = len(words) == 1 and any(re.search(r"[^\W\d]", word) for word in words)
    # How many features it takes to tell names from classes that happen to occur once each.
    if re.search("class|categ", name) or (re.search("label|species", name) and not is_counted):
        least = 20
    elif is_counted:  # car 1, car 2
        least = 1
    else:
        least = 3 if CLASS_WORDS.search(name) else 2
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
