"""`train`: from labelled images to a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from speckdet.errors import SpeckDetError
from speckdet.machine import TRAINING_INSTALL, has_training_install
from speckdet.model_files.lookup import DEFAULT_CONFIG, MODEL_NAME
from speckdet.own_files import REPORT_NAME, RUN_RECORD
from speckdet.structures.kinds import Kind


class Run(NamedTuple):
    """A finished run."""

    folder: Path
    model: Path
    report: Path
    #: The model's scores on the validation images; None if there were none.
    validation: dict[str, Any] | None

    @classmethod
    def of(cls, cfg: Any, evaluation: Any) -> "Run":
        """From a config, and what `Trainer.train` returned for it."""
        folder = Path(str(cfg.train.output_dir))
        metrics = evaluation and evaluation.metrics
        return cls(folder, folder / MODEL_NAME, folder / REPORT_NAME, metrics)


def train(
    data: str | Path | None = None,
    output: str | Path | None = None,
    *,
    config: str | Path = DEFAULT_CONFIG,
    overrides: Sequence[str] = (),
    resume: bool = False,
    as_published: bool = False,
    classes: Sequence[str] | None = None,
    learn_from: str | Path | Sequence[str | Path] | None = None,
    format: str | None = None,
    class_field: str | None = None,
    aoi: str | Path | None = None,
    unlabelled: Literal["empty", "skip"] | None = None,
    shape: Kind | None = None,
    bands: Sequence[int] | None = None,
    band_names: Sequence[str] | None = None,
    value_scale: float | None = None,
    value_offset: float | None = None,
    unit: str | None = None,
    resolution: float | None = None,
) -> Run:
    """Train a detector. It needs the training install, with PyTorch and Detectron2.

        run = speckdet.train("my-data", "runs/mine", overrides=["train.max_iter=2000"])
        detector = speckdet.Detector.load(run.model)

    Args:
        data, format, class_field, aoi, unlabelled, shape: As for `check`.
        output: A new folder for the run.
        config: A name from `speckdet configs`, a file of your own, or a run folder to resume.
        overrides: Changes to the config, each as "key=value".
        resume: Go on with the run in `output`, if there is one.
        as_published: Train on every image of the training split, let none of the split that is
            reported choose weights or thresholds, and keep the model in float32.
        classes: Learn only these. The other objects then count neither for nor against.
        learn_from: Files or folders of unlabelled imagery. The model labels it, and learns from
            that too. Ground that `data` labels or scores is left out.
        bands: The numbers, from 1, of the bands to learn from. By default all.
        band_names, value_scale, value_offset, unit, resolution: For images that don't state them,
            as for a call of `Detector`.

    Raises:
        SpeckDetError: The data has errors, a setting is wrong, the folder is in use, or the
            training diverged.
    """
    if not has_training_install():
        raise SpeckDetError(f"Training {TRAINING_INSTALL}")
    from speckdet.config.loading import literal, load_config, set_text
    from speckdet.config.overrides import apply_overrides
    from speckdet.training.distributed import process_group
    from speckdet.training.run import train_config
    from speckdet.training.run_folder import recorded_config

    if (Path(config) / RUN_RECORD).is_file():
        cfg = recorded_config(Path(config))
    else:
        cfg = load_config(config)
    apply_overrides(cfg, [overrides] if isinstance(overrides, str) else overrides)
    if output is not None:
        set_text(cfg, "train.output_dir", str(output))
    settings = {
        "source": data,
        "as_published": as_published or None,
        "classes": classes,
        "learn_from": learn_from,
        "format": format,
        "class_field": class_field,
        "aoi": aoi,
        "unlabelled": unlabelled,
        "shape": shape,
        "bands": bands,
        "band_names": band_names,
        "value_offset": value_offset,
        "value_scale": value_scale,
        "unit": unit,
        "resolution": resolution,
    }
    cfg.data.update({key: literal(value) for key, value in settings.items() if value is not None})
    with process_group(cfg.train.device):
        return Run.of(cfg, train_config(cfg, resume))
