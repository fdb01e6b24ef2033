"""The files beside an image that place it on the ground, or hold its header or its mask."""

from pathlib import Path


def world_files(path: Path) -> list[Path]:
    """The names that its world file may have, such as .pgw, .pngw and .wld for a PNG."""
    suffix = path.suffix
    return _beside(path, [f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"])


def prj_files(path: Path) -> list[Path]:
    return _beside(path, [".prj"])


def possible_side_files(path: Path) -> list[Path]:
    """Those that are read with it if they are there."""
    others = _beside(path, [".hdr", ".ige", ".aux", ".tab", ".rpb", "_rpc.txt", ".imd"])
    appended = [f"{path.name}{suffix}" for suffix in (".aux.xml", ".aux", ".msk", ".hdr")]
    return [*world_files(path), *prj_files(path), *others, *map(path.with_name, appended)]


def _beside(path: Path, endings: list[str]) -> list[Path]:
    return [
        path.with_name(path.stem + spelling)
        for ending in endings
        for spelling in (ending.lower(), ending.upper())
    ]
