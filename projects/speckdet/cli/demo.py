import logging
from argparse import Namespace
from itertools import chain, count

from speckdet.cli.arguments import DEFAULT_CONFIG
from speckdet.cli.display import print_json, print_scores
from speckdet.config.loading import load_config, set_text
from speckdet.data.opening import open_dataset
from speckdet.data.synthetic import write_scenes
from speckdet.evaluation.evaluate import evaluate
from speckdet.inference.detector import Detector
from speckdet.inference.options import Options
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import predict
from speckdet.training.run import train
from speckdet.visualization.report import REPORT_NAME

logger = logging.getLogger(__name__)
SCENES = {"train": 200, "val": 20, "test": 40}
SETTINGS = ["train.max_iter=800", "train.validations=2"]


def run(args: Namespace) -> None:
    cfg = load_config(DEFAULT_CONFIG, SETTINGS + args.overrides)
    # An earlier demo is left as it is.
    stem = args.output if args.output.name not in ("", "..") else args.output / "demo"
    later = (stem.with_name(f"{stem.name}-{number}") for number in count(2))
    folder = next(
        path for path in chain([args.output], later) if not path.exists() or not any(path.iterdir())
    )

    logger.info("These scenes are generated drawings. Their scores say nothing of real imagery.")
    write_scenes(folder / "scenes", SCENES)
    set_text(cfg, "data.source", str(folder / "scenes"))
    set_text(cfg, "train.output_dir", str(folder / "run"))
    train(cfg)

    detector, dataset = Detector.load(folder / "run"), open_dataset(folder / "scenes")
    metrics = evaluate(detector, dataset.split("test"), dataset.classes).metrics
    predict(detector, [folder / "scenes/images/test"], Outputs(folder / "detections"), Options())
    if args.json:
        print_json(metrics)
    else:
        print(f"Scores on {SCENES['test']} generated scenes that the model has not seen:\n")
        print_scores(metrics)
        print(f"Pictures: {folder / 'detections'}\nReport:   {folder / 'run' / REPORT_NAME}")
