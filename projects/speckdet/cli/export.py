from argparse import Namespace

from speckdet.api.models import model_from_config
from speckdet.cli.display import print_json
from speckdet.export.onnx_file import export_onnx
from speckdet.model_files.detectron2_weights import write_weights
from speckdet.model_files.model_file import load_model


def run(args: Namespace) -> None:
    model, info = (
        model_from_config(args.model, args.config_file)
        if args.config_file
        else load_model(args.model)
    )
    if args.output.suffix.lower() == ".pth":
        write_weights(args.output, model.state_dict(), info)
        result = {}
        remark = f"Its model takes {info.channel_order}, at {info.zoom:g} times an image's size."
    else:
        compared = export_onnx(model, info, args.output)
        result = {"detections_compared": compared}
        remark = f"ONNX Runtime and torch agree on {compared} test detections."
        if not compared:
            remark = "The model finds nothing in the test images, so the export is unchecked."
    if args.json:
        print_json({"output": str(args.output), **result})
    else:
        print(f"Wrote {args.output}. {remark}")
