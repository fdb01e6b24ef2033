"""From a public function's keyword arguments to the options that the layers below take."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T")


def options_in(arguments: Mapping[str, Any], kind: type[T]) -> T:
    """A dataclass, from those of the arguments that it has fields for."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in arguments.items() if name in names})
