"""The classes of the objects in tables. They are named once all of a set's tables are read, since
a short table alone can't tell a class from a name.
"""

import re
from collections.abc import Sequence

from speckdet.data.formats.class_field import Table, class_fields
from speckdet.data.formats.label_file import LabelFile


def name_objects(files: Sequence[LabelFile], choice: str | None) -> None:
    """`choice` is `--class-field`."""
    tables = [(file, _table(file)) for file in files if _object_rows(file)]
    fields = class_fields(tables, choice)
    for file, table in tables:
        if field := fields[tuple(table)]:
            _take_classes(file, field)


def _object_rows(file: LabelFile) -> set[str]:
    return {row.where for image in file.images for row in image.annotations}


def _table(file: LabelFile) -> Table:
    objects = _object_rows(file)
    rows = [cells for where, cells in file.cells.items() if where in objects]
    return {field: [row[field] for row in rows] for field in rows[0]}


def _take_classes(file: LabelFile, field: str) -> None:
    # Spreadsheets write the code 7 as 7.0 or 7,0.
    names = {
        where: re.sub(r"^(\d+)[.,]0+$", r"\1", row[field]) for where, row in file.cells.items()
    }
    objects = _object_rows(file)
    classes = {names[where] for where in objects}
    for where, name in names.items():
        if where in objects and not name:
            file.report("bad-line", "its class is empty. Fill it in.", where)
        elif where not in objects and name and name in classes:
            message = "it has a class but no box. Fill that in, or clear the class."
            file.report("bad-line", message, where)
    for image in file.images:
        image.annotations = [
            row._replace(name=names[row.where]) for row in image.annotations if names[row.where]
        ]
