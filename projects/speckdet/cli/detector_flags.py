"""What `eval`, `predict` and the pictures make of the flags that they share."""

from argparse import Namespace

from speckdet.inference.detector import Detector
from speckdet.inference.reading import Options


def reading_options(args: Namespace) -> Options:
    return Options(
        threshold=getattr(args, "threshold", None),
        bands=args.bands,
        value_scale=args.value_scale,
        resample=not args.native_resolution,
        tile=args.tile,
        overlap=args.overlap,
        zoom=args.zoom,
    )


def detector_and_options(args: Namespace) -> tuple[Detector, Options]:
    return Detector.load(args.model, args.device, not args.float32), reading_options(args)
