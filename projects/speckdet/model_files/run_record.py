"""A run's run.json: its config, its data, and how that was divided."""

from pathlib import Path
from typing import Any

from speckdet.errors import SpeckDetError
from speckdet.files import read_json

FORMAT_VERSION = 2


def read_run_record(path: Path) -> dict[str, Any]:
    """Whatever its format, in today's terms."""
    record = read_json(path)
    if not isinstance(record, dict) or not {"format_version", "data", "config"} <= record.keys():
        raise SpeckDetError(f"{path} is not a run's record. Choose another output folder.")
    if record["format_version"] > FORMAT_VERSION:
        raise SpeckDetError(f"{path} was written by a later release. Upgrade SpeckDet.")
    # Runs of format 1 took each image at its own size, and gave every model red first.
    is_format_1 = record["format_version"] == 1
    return record | {
        "may_resample": not is_format_1,
        "channel_order": "RGB" if is_format_1 else None,
    }
