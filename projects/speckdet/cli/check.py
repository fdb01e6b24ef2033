import logging
from argparse import Namespace
from collections import Counter

from speckdet.cli.display import print_json, print_table
from speckdet.cli.label_flags import label_options
from speckdet.data.coco_copy import write_as_coco
from speckdet.data.division import check_training
from speckdet.data.opening import open_dataset
from speckdet.data.summary import summarize
from speckdet.structures.kinds import KIND_NAMES
from speckdet.structures.sizes import SIZE_NAMES

logger = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    dataset = open_dataset(args.data, label_options(args))
    check_training(dataset, find_leaks=not args.no_leak_search)
    summary = summarize(dataset)
    counts = Counter(problem.severity for problem in dataset.problems)
    if args.output and not counts["error"]:
        write_as_coco(dataset, args.output)
        logger.info("Wrote the set as COCO to %s", args.output)
    elif args.output:
        logger.warning("Nothing is written to %s until the errors are mended.", args.output)
    if args.json:
        print_json(summary)
        return int(counts["error"] > 0)

    print(f"{dataset.root}: {dataset.format} labels, as {KIND_NAMES[dataset.shape]}\n")
    splits = {**summary["splits"], "all": summary}
    sizes = {} if dataset.shape == "point" else SIZE_NAMES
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
