from argparse import Namespace
from collections import Counter

from speckdet.cli.display import print_json, print_table
from speckdet.data.opening import open_dataset
from speckdet.data.summary import summarize
from speckdet.structures.sizes import SIZE_NAMES


def run(args: Namespace) -> int:
    dataset = open_dataset(args.data, args.format)
    summary = summarize(dataset)
    counts = Counter(problem.severity for problem in dataset.problems)
    if args.json:
        print_json(summary)
        return int(counts["error"] > 0)

    print(f"{dataset.root}: {dataset.format} labels\n")
    splits = {**summary["splits"], "all": summary}
    keys = ["images", "empty_images", "objects", "ignored", "median_side"]
    print_table(
        ["split", *(key.replace("_", " ") for key in keys), *SIZE_NAMES.values()],
        [
            [name, *(row[key] for key in keys), *row["sizes"].values()]
            for name, row in splits.items()
        ],
    )
    print_table(
        ["class", *splits],
        [[name, *(row["classes"][name] for row in splits.values())] for name in dataset.classes],
    )
    # Errors come last, where they stay on the screen.
    for severity in ("repaired", "warning", "error"):
        for problem in dataset.problems:
            if problem.severity == severity:
                print(f"{severity}: {problem}")
    print(
        f"{counts['error']} error(s), {counts['warning']} warning(s), {counts['repaired']} repaired"
    )
    return int(counts["error"] > 0)
