from argparse import Namespace

from speckdet.api.predicting import predict
from speckdet.cli.display import first_process, print_json, print_table
from speckdet.cli.flags.shared import running_arguments
from speckdet.cli.processes import other_processes
from speckdet.own_files import SUMMARY
from speckdet.prediction.formats import SUMMARY_FORMATS
from speckdet.prediction.predict import Predictions
from speckdet.words import counted


def run(args: Namespace) -> int:
    with other_processes(args.device):
        result = predict(
            args.model,
            args.inputs,
            args.output,
            formats=args.formats,
            threshold=args.threshold,
            aoi=args.aoi,
            visits=args.visits,
            preview=args.preview,
            skip_existing=args.skip_existing,
            **running_arguments(args),
        )
    if not first_process():
        return 0
    failed = sum("error" in image for image in result.images)
    if args.json:
        print_json(result._asdict() | {"failed": failed})
    else:
        _print_result(result, failed, args)
    return int(failed > 0)


def _print_result(result: Predictions, failed: int, args: Namespace) -> None:
    images = result.images
    totals = [visit["counts"] for visit in result.visits if visit["counts"]]
    if not totals:
        print("No ground was searched, so there is no count.")
    elif result.counts is None:
        no_counts = dict.fromkeys(totals[0], "not seen")
        rows = [
            [visit["name"], *(visit["counts"] or no_counts).values()] for visit in result.visits
        ]
        print_table(["visit", *no_counts], rows)
    else:
        print_table(["class", "detections"], list(result.counts.items()))
    remarks = [f"{counted(len(images) - failed, 'image')} done"]
    if skipped := sum(image.get("skipped", False) for image in images):
        remarks.append(f"{skipped:,} by an earlier run")
    if failed:
        remarks.append(f"{failed} failed")
    print(f"{', '.join(remarks)}. Results: {args.output}")
    if len(images) > 1 or args.aoi or SUMMARY_FORMATS.keys() & args.formats:
        found = sum(sum(image.get("counts", {}).values()) for image in images)
        repeats = found - sum(sum(counts.values()) for counts in totals)
        merged = f" Not counted: {counted(repeats, 'repeat')} where inputs meet." if repeats else ""
        print(f"Summary: {args.output / SUMMARY}.{merged}")
