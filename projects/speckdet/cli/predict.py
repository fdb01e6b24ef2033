from argparse import Namespace
from collections import Counter

from speckdet.cli.detector_flags import detector_and_options
from speckdet.cli.display import print_json, print_table
from speckdet.prediction.predict import Outputs, predict


def run(args: Namespace) -> int:
    detector, options = detector_and_options(args)
    outputs = Outputs(args.output, args.format, not args.no_preview, args.skip_existing)
    images = predict(detector, args.inputs, outputs, options)
    counts = Counter(dict.fromkeys(detector.classes, 0))
    for image in images:
        counts.update(image.get("counts", {}))
    failed = sum("error" in image for image in images)
    if args.json:
        print_json({"counts": counts, "failed": failed, "images": images})
    else:
        print_table(["class", "detections"], list(counts.items()))
        skipped = sum(image.get("skipped", False) for image in images)
        print(
            f"{len(images) - failed} image(s) done{f', {skipped} of them before' * bool(skipped)}"
            f"{f', {failed} failed' * bool(failed)}. Results: {args.output}"
        )
    return int(failed > 0)
