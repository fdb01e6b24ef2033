"""The kinds of shape."""

from typing import Literal

Kind = Literal["box", "oriented", "point"]
KIND_NAMES: dict[Kind, str] = {
    "box": "upright boxes",
    "oriented": "oriented boxes",
    "point": "points",
}
#: In px: how near a detection has to be to a labelled point, unless the user says otherwise.
MATCH_DISTANCE = 10.0
