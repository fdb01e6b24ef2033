import logging
from argparse import Namespace
from itertools import chain, count

from speckdet.api.evaluating import evaluate
from speckdet.api.predicting import predict
from speckdet.api.training import train
from speckdet.cli.display import print_json, print_scores
from speckdet.config.loading import load_config
from speckdet.data.synthetic import write_scenes
from speckdet.model_files.lookup import DEFAULT_CONFIG

logger = logging.getLogger(__name__)
SCENES = {"train": 200, "val": 20, "test": 40}
SETTINGS = ["train.max_iter=800", "train.validations=2"]


def run(args: Namespace) -> None:
    load_config(DEFAULT_CONFIG, args.overrides)  # A mistake shows before anything is written.
    # An earlier demo is left as it is.
    stem = args.output if args.output.name not in ("", "..") else args.output / "demo"
    later = (stem.with_name(f"{stem.name}-{number}") for number in count(2))
    folder = next(
        path for path in chain([args.output], later) if not path.exists() or not any(path.iterdir())
    )

    logger.info("These scenes are generated drawings. Their scores say nothing of real imagery.")
    write_scenes(folder / "scenes", SCENES)
    done = train(folder / "scenes", folder / "run", overrides=SETTINGS + args.overrides)
    metrics = evaluate(done.model, folder / "scenes", split="test")
    predict(done.model, folder / "scenes/images/test", folder / "detections")
    if args.json:
        print_json(metrics)
    else:
        print(f"Scores on {SCENES['test']} generated scenes that the model has not seen:\n")
        print_scores(metrics)
        print(f"Pictures: {folder / 'detections'}\nReport:   {done.report}")
