"""What `check` and `eval` make of the flags that they share."""

from argparse import Namespace

from speckdet.data.options import LabelOptions


def label_options(args: Namespace) -> LabelOptions:
    return LabelOptions(
        format=args.format,
        class_field=args.class_field,
        aoi=args.aoi,
        unlabelled=args.unlabelled,
        shape=args.shape,
        match_distance=getattr(args, "match_distance", None),
    )
