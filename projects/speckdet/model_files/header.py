"""The versioned JSON header of model files, exported models and checkpoints."""

import json
from pathlib import Path
from typing import Any

from speckdet import __version__
from speckdet.errors import SpeckDetError

#: The key of the header in a file's metadata.
HEADER_KEY = "speckdet"


class DamagedFileError(SpeckDetError):
    pass


def write_header(kind: str, version: int, content: dict[str, Any]) -> str:
    stamp = {"kind": kind, "format_version": version, "speckdet_version": __version__}
    return json.dumps({**stamp, **content})


def read_header(path: Path, text: str | None, kind: str, version: int) -> dict[str, Any]:
    try:
        header = json.loads(text or "")
        found_kind = header.pop("kind")
        found_version = int(header.pop("format_version"))
        writer = header.pop("speckdet_version")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedFileError(
            f"{path} is not a SpeckDet {kind}. `speckdet train` writes one into its run folder."
        ) from error
    if found_kind != kind:
        raise SpeckDetError(f"{path} is a {found_kind}. Pass a {kind} instead.")
    if found_version > version:
        raise SpeckDetError(
            f"{path} has format {found_version}, from SpeckDet {writer}, and this release reads up "
            f"to format {version}. Upgrade SpeckDet."
        )
    return header
