"""What `eval`, `predict` and the pictures make of the flags that they share."""

from argparse import Namespace

from speckdet.inference.detector import Detector
from speckdet.inference.options import Options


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
