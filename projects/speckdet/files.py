"""Reading users' text files, and writing ours whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from speckdet.errors import SpeckDetError

MAX_DOCUMENT_BYTES = 2 * 1024**3
MAX_TEXT_BYTES = 256 * 1024**2


def refuse_large(path: Path, limit: int) -> None:
    if (size := path.stat().st_size) > limit:
        raise SpeckDetError(
            f"{path}: {size >> 20:,} MB is over the limit of {limit >> 20:,} MB for this kind of "
            "file. Split it into smaller ones."
        )


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        refuse_large(path, limit)
        return path.read_bytes()
    except OSError as error:
        raise SpeckDetError(f"{path}: {error.strerror}. Check the path.") from error


def first_bytes(path: Path) -> bytes:
    """Enough of a file of any size to tell its format."""
    with path.open("rb") as file:
        return file.read(65536)


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SpeckDetError(f"{path}: the text is not UTF-8. Save it as UTF-8.") from error
    if "\0" in text:
        raise SpeckDetError(f"{path}: it is not plain text. Save it as UTF-8.")
    return text


def read_json(path: Path, **options: Any) -> Any:
    """`options` are those of `json.loads`."""
    try:
        return json.loads(read_document(path), **options)
    except UnicodeDecodeError as error:
        raise SpeckDetError(f"{path}: the text is not UTF-8. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise SpeckDetError(f"{path}: not valid JSON ({error}). Export it again.") from error


def read_document(path: Path) -> bytes:
    """A JSON file, which may be larger than other text."""
    return read_bytes(path, MAX_DOCUMENT_BYTES)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def whole_file(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block finishes.

    A `durable` file is on the disk before it does, so that it also survives a loss of power.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SpeckDetError(
            f"{path} could not be written: {error.strerror or error}. Free some space or choose "
            "another folder."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    write_bytes(path, (json.dumps(value, indent=indent, allow_nan=False) + "\n").encode())
