"""A run's run.json: its config, its data, and how that was divided."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from speckdet.errors import SpeckDetError
from speckdet.files import read_json

FORMAT_VERSION = 2
#: The settings that say where and how fast a run was made, and not what it learned. For the data,
#: the record has a fingerprint.
CIRCUMSTANCES = {
    "data.source",
    "dataloader.workers",
    "dataloader.train.num_workers",
    "dataloader.test.num_workers",
    "dataloader.cache_megabytes",
    "dataloader.disk_cache_megabytes",
    "train.checkpoint_minutes",
    "train.checkpointer.period",
    "train.device",
    "train.label_checks",
    "train.log_period",
    "train.output_dir",
}


class Inherited(NamedTuple):
    """What a fine-tuned model knows only because an earlier run trained on it."""

    #: A short digest of each image.
    images: Sequence[str] = ()
    #: In longitude and latitude, as hexadecimal WKB.
    ground: str | None = None

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Inherited":
        return cls(**record.get("inherited", {}))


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


def flat_settings(node: Any, key: str = "") -> dict[str, Any]:
    """A recorded config's values, by keys such as "train.seed"."""
    if not isinstance(node, dict):
        return {key: node}
    settings: dict[str, Any] = {}
    for name, child in node.items():
        settings |= flat_settings(child, f"{key}.{name}".lstrip("."))
    return settings
