from argparse import Namespace

from speckdet.api.predicting import predict
from speckdet.cli.calling import call, other_processes
from speckdet.cli.display import first_process, print_json, print_table
from speckdet.own_files import SUMMARY


def run(args: Namespace) -> int:
    with other_processes(args.device):
        images, counts = call(predict, args)
    if not first_process():
        return 0
    failed = sum("error" in image for image in images)
    if args.json:
        print_json({"counts": counts, "failed": failed, "images": images})
        return int(failed > 0)
    if failed < len(images):
        print_table(["class", "detections"], list(counts.items()))
    skipped = sum(image.get("skipped", False) for image in images)
    remarks = [f"{skipped} of them before"] if skipped else []
    remarks += [f"{failed} failed"] if failed else []
    print(
        f"{', '.join([f'{len(images) - failed} image(s) done', *remarks])}. Results: {args.output}"
    )
    if len(images) > 1 or args.aoi:
        repeats = sum(sum(image.get("counts", {}).values()) for image in images) - sum(
            counts.values()
        )
        merged = f" {repeats:,} repeat(s) where inputs meet are not counted." if repeats else ""
        print(f"Summary: {args.output / SUMMARY}.{merged}")
    return int(failed > 0)
