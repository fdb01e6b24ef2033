"""What `eval`, `predict` and the pictures make of the flags that they share."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from speckdet.errors import SpeckDetError
from speckdet.files import digest
from speckdet.inference.detector import Detector
from speckdet.inference.options import Options
from speckdet.machine import launched
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_detectron2s, is_exported


def reading_options(args: Namespace) -> Options:
    return Options(
        threshold=getattr(args, "threshold", None),
        bands=args.bands,
        band_names=args.band_names,
        value_scale=args.value_scale,
        value_offset=args.value_offset,
        unit=args.unit,
        resolution=args.resolution,
        find_scale=getattr(args, "find_scale", True),
        resample=not args.native_resolution,
        tile=args.tile,
        overlap=args.overlap,
        zoom=args.zoom,
    )


def detector_and_options(args: Namespace) -> tuple[Detector, Options]:
    if not args.config_file:
        return Detector.load(args.model, args.device, not args.float32), reading_options(args)
    from speckdet.inference.backends.pytorch import TorchNetwork  # Only this needs torch.

    model, info = model_from_config(args)
    weights = Path(args.model) if is_detectron2s(args.model) else find_model(args.model)
    identity = f"{digest(weights) if weights.is_file() else args.model} {info.architecture}"
    network = TorchNetwork(model, args.device, not args.float32)
    return Detector(network, info, identity), reading_options(args)


def model_from_config(args: Namespace) -> tuple[Any, ModelInfo]:
    from speckdet.config.loading import load_config, set_text
    from speckdet.training.configured import configured_model
    from speckdet.training.sources import set_names

    if is_exported(args.model):
        raise SpeckDetError(f"{args.model} has its own network. Leave out --config-file.")
    cfg = load_config(args.config_file)
    if getattr(args, "data", None) and not (cfg.data.source or set_names(cfg, "train")):
        set_text(cfg, "data.source", args.data)
    return configured_model(cfg, args.model)


def other_processes(device: str) -> AbstractContextManager[None]:
    if not launched():
        return nullcontext()
    from speckdet.training.distributed import process_group  # Only this needs torch.

    return process_group(device)
