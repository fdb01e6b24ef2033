"""Telling SpeckDet's own output from a user's files, so that neither is taken for the other."""

import errno
import json
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from speckdet.errors import SpeckDetError
from speckdet.files import digest, whole_file

#: Marks a whole folder as output.
OUTPUT_MARKER = ".speckdet"
RUN_RECORD = "run.json"
REPORT_NAME = "report.html"
#: In a folder that `predict` wrote to: one record per input, with the digests of its files.
RECORDS = ".predicted"
PREVIEW_SUFFIX = ".preview.jpg"
#: Under the output of `predict`: what it makes of several inputs together.
SUMMARY = "summary"
# No image's record has this name, since `predict` gives no input a name that ends so.
_COMMANDS = "commands.coco"
#: How a file system without locks answers, as some network drives do.
_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)

Writer = Callable[[Path], object]


def make_output_folder(folder: Path) -> None:
    """Marks it as SpeckDet's only if it is new or empty: a user's own folder may hold data."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        (folder / OUTPUT_MARKER).touch()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes an output folder, and keeps other runs out of it until this one ends or dies.

    On a file system without locks, the run goes ahead unguarded.
    """
    from filelock import FileLock, Timeout  # `--help` needn't wait for it.

    lock = FileLock(folder / RECORDS / ".lock", timeout=0)
    try:
        make_output_folder(folder)
        (folder / RECORDS).mkdir(exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SpeckDetError(
            f"{folder} is in use by another run. Wait for that, or choose another output folder."
        ) from None
    except NotImplementedError:  # What older releases of filelock make of ENOSYS.
        pass
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise SpeckDetError(
                f"{folder} can't be written to: {error.strerror}. Choose another output folder."
            ) from error
    try:
        yield
    finally:
        lock.release()


def predicted_files(folder: Path) -> dict[str, bool]:
    """The names of the files that a command wrote there, and whether each is untouched."""
    records = (folder / RECORDS).glob("[!.]*.json")
    manifests = [OwnFiles(folder, name=record.stem) for record in records]
    return {name: files.untouched(name) for files in manifests for name in files.names}


class OwnFiles:
    """Files that a command writes into a folder, and may later replace. Once one is edited, it is
    the user's.

    Attributes:
        notes: What the last `write` put on record beside its files.
    """

    def __init__(self, folder: Path, are_labels: bool = False, name: str = _COMMANDS):
        """Unless they `are_labels`, they are not read as data until the user has edited them.
        A folder may have several sets of files, each under its `name`.
        """
        self.folder = folder
        self._record = folder / RECORDS / (".labels" if are_labels else f"{name}.json")
        self.notes = _read_record(self._record)
        #: By file: the digest that it had before the last write, if any, and the one after.
        self._digests: dict[str, list[str]] = self.notes.pop("written", {})

    @property
    def names(self) -> list[str]:
        return list(self._digests)

    def untouched(self, name: str) -> bool:
        return self._present_digest(name) in self._digests.get(name, ())

    def up_to_date(self, name: str) -> bool:
        """Whether the last write of it got through, and it is untouched since."""
        return self._present_digest(name) in self._digests.get(name, [])[-1:]

    def written_digest(self, name: str) -> str | None:
        return self._digests[name][-1] if name in self._digests else None

    def claim(self, names: Iterable[str]) -> None:
        """Stops if any of these is there, and is not as we wrote it."""
        for name in names:
            if os.path.lexists(self.folder / name) and not self.untouched(name):
                raise SpeckDetError(
                    f"{self.folder / name} is not as SpeckDet wrote it, so it won't be replaced. "
                    "Move it, or choose another output folder."
                )

    def write(self, writers: Mapping[str, Writer], notes: Mapping[str, Any] | None = None) -> None:
        """The files are on record before they appear, so a killed run leaves none that looks
        like the user's.
        """
        self.claim(writers)
        self.notes = dict(notes or {})
        with ExitStack() as files:
            for name, write in writers.items():
                partial = files.enter_context(whole_file(self.folder / name, durable=False))
                write(partial)
                before = self._present_digest(name)
                self._digests[name] = [before, digest(partial)] if before else [digest(partial)]
            with whole_file(self._record, durable=False) as partial:
                partial.write_text(json.dumps({**self.notes, "written": self._digests}))

    def remove_all_but(self, names: Container[str]) -> None:
        """Of those that are still as we wrote them."""
        for name in self._digests:
            inside = ".." not in Path(name).parts and not Path(name).is_absolute()
            if name not in names and inside and self.untouched(name):
                (self.folder / name).unlink()

    def _present_digest(self, name: str) -> str | None:
        path = self.folder / name
        return digest(path) if path.is_file() else None


def _read_record(path: Path) -> dict[str, Any]:
    """Empty if there is none, or a loss of power has cut it short."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
