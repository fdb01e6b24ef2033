"""What `eval`, `predict` and the pictures make of the flags that they share."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext

from speckdet.inference.detector import Detector
from speckdet.inference.options import Options
from speckdet.machine import launched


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
    return Detector.load(args.model, args.device, not args.float32), reading_options(args)


def other_processes(device: str) -> AbstractContextManager[None]:
    if not launched():
        return nullcontext()
    from speckdet.training.distributed import process_group  # Only this needs torch.

    return process_group(device)
