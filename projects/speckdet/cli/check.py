from argparse import Namespace
from collections import Counter
from typing import Any

from speckdet.api.checking import check
from speckdet.cli.display import print_json, print_table
from speckdet.data.problems import EXAMPLES, Problem, in_brief
from speckdet.structures.kinds import KIND_NAMES
from speckdet.structures.sizes import SIZE_NAMES
from speckdet.words import counted


def run(args: Namespace) -> int:
    summary = check(
        args.data,
        output=args.output,
        find_leaks=args.find_leaks,
        as_published=args.as_published,
        format=args.format,
        class_field=args.class_field,
        aoi=args.aoi,
        unlabelled=args.unlabelled,
        shape=args.shape,
    )
    if args.json:
        print_json(summary)
    else:
        _print(summary)
    return int(any(problem["severity"] == "error" for problem in summary["problems"]))


def _print(summary: dict[str, Any]) -> None:
    print(f"{summary['root']}: {summary['format']} labels, as {KIND_NAMES[summary['shape']]}\n")
    splits = {**summary["splits"], "all": summary}
    sizes = {} if summary["shape"] == "point" else SIZE_NAMES
    keys = ["images", "empty_images", "objects", "ignored", *(["median_side"] if sizes else [])]
    print_table(
        ["split", *(key.replace("_", " ") for key in keys), *sizes.values()],
        [
            [name, *(row[key] for key in keys), *(row["sizes"][size] for size in sizes)]
            for name, row in splits.items()
        ],
    )
    print_table(
        ["class", *splits],
        [[name, *(row["classes"][name] for row in splits.values())] for name in summary["classes"]],
    )
    problems = [Problem(**problem) for problem in summary["problems"]]
    for text in in_brief(problems):
        print(text)
    counts = Counter(problem.severity for problem in problems)
    hint = ". --json lists them all." if len(problems) > EXAMPLES else ""
    print(
        f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')}, "
        f"{counts['repaired']:,} repaired{hint}"
    )
    if summary["training"]:
        print(_training_line(summary["training"]))


def _training_line(training: dict[str, Any]) -> str:
    line = f"Training would use {counted(training['images'], 'image')}."
    if training["held_out"]:
        line += f" Validation data would be held out from {training['held_out']:,}."
    if training["left_out"]:
        line += f" {training['left_out']:,} would be left out as leaks; --as-published keeps them."
    return line
