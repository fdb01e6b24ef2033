"""From what a user calls a model to its file."""

from pathlib import Path

from speckdet.errors import SpeckDetError
from speckdet.own_files import RUN_RECORD

DEFAULT_CONFIG = "specknet/base"
MODEL_NAME = "model.safetensors"
_SHIPPED = Path(__file__).parents[1] / "shipped"


def shipped_models() -> dict[str, Path]:
    """Each has its card beside it, as a .md file."""
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.safetensors"))}


def is_exported(name: str | Path) -> bool:
    return Path(name).suffix.lower() == ".onnx"


def is_detectron2s(name: str | Path) -> bool:
    return Path(name).suffix.lower() in (".pth", ".pkl", ".pt")


def find_model(name: str | Path) -> Path:
    """A file, a run folder's model or, where there is neither, the shipped model of that name."""
    path = Path(name) / MODEL_NAME if Path(name).is_dir() else Path(name)
    if is_detectron2s(path):
        raise SpeckDetError(f"{path} holds only weights. Pass their config with --config-file.")
    if path.is_file():
        return path
    shipped = shipped_models()
    # A run that has saved nothing yet must not be taken for the shipped model of its name.
    if str(name) in shipped and not (Path(name) / RUN_RECORD).exists():
        return shipped[str(name)]
    raise SpeckDetError(
        f"No model at {path}. Pass a model file, the folder of a run that has saved one, or a "
        f"shipped model: {', '.join(shipped)}."
    )
