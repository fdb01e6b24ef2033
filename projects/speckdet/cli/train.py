from argparse import Namespace
from pathlib import Path

from omegaconf import DictConfig

from speckdet.cli.arguments import DEFAULT_CONFIG
from speckdet.cli.display import first_process, print_json, print_scores
from speckdet.config.loading import literal, load_config, set_text
from speckdet.config.overrides import apply_overrides
from speckdet.evaluation.scoring import Evaluation
from speckdet.machine import launched
from speckdet.model_files.lookup import MODEL_NAME
from speckdet.own_files import RUN_RECORD
from speckdet.training.distributed import launch, process_group
from speckdet.training.run import train
from speckdet.training.run_folder import recorded_config
from speckdet.visualization.report import REPORT_NAME


def run(args: Namespace) -> None:
    if args.config is None or ("=" in args.config and not Path(args.config).exists()):
        args.config, args.overrides = (
            DEFAULT_CONFIG,
            [*filter(None, [args.config]), *args.overrides],
        )
    if (Path(args.config) / RUN_RECORD).is_file():
        cfg = recorded_config(Path(args.config))
        apply_overrides(cfg, args.overrides)
    else:
        cfg = load_config(args.config, args.overrides)
    for key, value in (
        ("data.source", args.data),
        ("data.format", args.format),
        ("data.class_field", args.class_field),
        ("data.aoi", args.aoi),
        ("data.shape", args.shape),
        ("data.unlabelled", args.unlabelled),
        ("train.output_dir", args.output),
    ):
        if value is not None:
            set_text(cfg, key, value)
    for key in ("bands", "band_names", "value_offset", "value_scale", "unit", "resolution"):
        if getattr(args, key) is not None:
            cfg.data[key] = literal(getattr(args, key))
    if not relaunched(args):
        with process_group(cfg.train.device):
            evaluation = train(cfg, args.resume)
        print_run(cfg, evaluation, args.json)


def relaunched(args: Namespace) -> bool:
    """If the flags ask for several processes, run the command in them, and wait."""
    wanted = args.num_gpus * args.num_machines > 1 and not launched()
    if wanted:
        launch(args.relaunch, args.num_gpus, args.num_machines, args.machine_rank, args.dist_url)
    return wanted


def print_run(cfg: DictConfig, evaluation: Evaluation | None, as_json: bool = False) -> None:
    if not first_process():
        return
    folder = Path(str(cfg.train.output_dir))
    files = {"model": str(folder / MODEL_NAME), "report": str(folder / REPORT_NAME)}
    if as_json:
        print_json({**files, "validation": evaluation and evaluation.metrics})
        return
    if evaluation:
        print("Validation scores of the weights that were kept:\n")
        print_scores(evaluation.metrics)
    print(f"Model:  {files['model']}\nReport: {files['report']}")
