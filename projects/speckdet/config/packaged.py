"""The packaged configs. Detectors announce themselves by entry point, so none is imported here."""

import ast
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from speckdet.errors import SpeckDetError, did_you_mean


@cache
def detector_packages() -> tuple[str, ...]:
    return tuple(sorted({point.module for point in entry_points(group="speckdet.detectors")}))


def _folders() -> dict[str, Path]:
    found = {}
    for package in detector_packages():
        spec = find_spec(package)
        if spec is None or spec.origin is None:
            raise SpeckDetError(f"The detector package {package} is missing. Install it again.")
        found[package] = Path(spec.origin).parent
    return found


def packaged_weights() -> dict[str, Path]:
    """The starting weights that come with a detector, such as "specknet/start"."""
    return {
        f"{package}/{path.stem}": path
        for package, folder in _folders().items()
        for path in folder.glob("*.safetensors")
    }


def packaged_configs() -> dict[str, Path]:
    """Every complete config by name. Files under `common/` are only parts."""
    found = {}
    for package, root in _folders().items():
        folder = root / "configs"
        paths = [path.relative_to(folder) for path in folder.rglob("*.py")]
        for path in sorted(paths, key=lambda path: (len(path.parts), path)):
            if path.parts[0] != "common":
                found[f"{package}/{path.with_suffix('').as_posix()}"] = folder / path
    return found


def summary(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def find_config(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    configs = packaged_configs()
    key = str(name).replace("\\", "/").removesuffix(".py")
    if key not in configs:
        raise SpeckDetError(
            f"{name} is neither a file nor a packaged config.{did_you_mean(key, configs)} "
            "`speckdet configs` lists them."
        )
    return configs[key]
