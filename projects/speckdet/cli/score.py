from argparse import Namespace

from speckdet.cli.display import print_json, print_scores
from speckdet.data.options import LabelOptions
from speckdet.evaluation.coco_results import score_files


def run(args: Namespace) -> None:
    options = LabelOptions(shape=args.shape, match_distance=args.match_distance).for_scoring()
    show = print_json if args.json else print_scores
    show(score_files(args.truth, args.detections, options).metrics)
