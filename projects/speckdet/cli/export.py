from argparse import Namespace

from speckdet.cli.display import print_json
from speckdet.inference.export import export_onnx


def run(args: Namespace) -> None:
    compared = export_onnx(args.model, args.output)
    if args.json:
        print_json({"output": str(args.output), "detections_compared": compared})
    else:
        print(f"Wrote {args.output}. ONNX Runtime and torch agree on {compared} test detections.")
