from argparse import Namespace

from speckdet.cli.display import print_json, print_scores
from speckdet.evaluation.coco_results import score_files


def run(args: Namespace) -> None:
    show = print_json if args.json else print_scores
    show(score_files(args.truth, args.detections).metrics)
