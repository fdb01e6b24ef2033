from argparse import Namespace
from collections import Counter
from typing import Any

from speckdet.api.checking import check
from speckdet.cli.calling import call
from speckdet.cli.display import print_json, print_table
from speckdet.data.problems import Problem, in_brief
from speckdet.structures.kinds import KIND_NAMES
from speckdet.structures.sizes import SIZE_NAMES


def run(args: Namespace) -> int:
    summary = call(check, args)
    (print_json if args.json else _print)(summary)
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
    print(
        f"{counts['error']} error(s), {counts['warning']} warning(s), {counts['repaired']} repaired"
    )
