"""`Trainer` as the `DefaultTrainer` that it is."""

import json
import os

import pytest
import torch
from detectron2.config import LazyCall as L
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    build_detection_train_loader,
    get_detection_dataset_dicts,
)
from detectron2.data import transforms as T
from detectron2.engine import HookBase, hooks
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils.events import CommonMetricPrinter, JSONWriter
from torch.utils.data import DataLoader

from speckdet import SpeckDetError
from speckdet.data.catalog import register
from speckdet.data.loading.mapper import SceneMapper
from speckdet.model_files.metrics_file import read_metrics
from speckdet.model_files.model_file import read_model
from speckdet.training.checkpoint import checkpoints
from speckdet.training.run import train_config
from speckdet.training.trainer import Trainer
from support.colours import coloured_set
from support.models import quick_config

pytestmark = pytest.mark.trains


class Counter(DatasetEvaluator):
    def reset(self):
        self.images = 0

    def process(self, inputs, outputs):
        self.images += len(inputs)

    def evaluate(self):
        return {"own": {"images": self.images}}


def test_each_override_has_its_effect(few_scenes, tmp_path):
    taken = []

    class Own(Trainer):
        @classmethod
        def build_train_loader(cls, cfg):
            return (taken.append(1) or batch for batch in super().build_train_loader(cfg))

        @classmethod
        def build_test_loader(cls, cfg, dataset_name):
            return list(super().build_test_loader(cfg, dataset_name))[:2]

        @classmethod
        def build_evaluator(cls, cfg, dataset_name):
            return Counter()

        @classmethod
        def build_lr_scheduler(cls, cfg, optimizer):
            return torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

        def build_writers(self):
            self.folder.mkdir(exist_ok=True)
            return [JSONWriter(str(self.folder / "metrics.json")), CommonMetricPrinter()]

        def build_hooks(self):
            theirs = [
                hooks.IterationTimer(),
                hooks.PreciseBN(0, self.model, Trainer.build_train_loader(self.cfg), 1),
                hooks.PeriodicCheckpointer(self.checkpointer, 2),
                hooks.EvalHook(0, lambda: Trainer.test(self.cfg, self.model)),
            ]
            return [*theirs, *super().build_hooks()]

    trainer = Own(quick_config("specknet/base", few_scenes, tmp_path / "run", "train.log_period=1"))
    trainer.resume_or_load(resume=False)
    assert trainer.train() and len(taken) == 4
    rows = [json.loads(line) for line in (tmp_path / "run/metrics.json").read_text().splitlines()]
    assert [row["lr"] for row in rows if "lr" in row] == [0.012, 0.006, 0.003, 0.0015]
    assert rows[3]["own/images"] == 2 and "bbox/AP" in rows[4]
    assert (tmp_path / "run/model_0000001.pth").exists()


def test_test_gives_the_validations_scores(runs, scenes, tmp_path):
    settings = [f"train.init_checkpoint={runs('dcn_yolo/lite')}"]
    cfg = quick_config("dcn_yolo/lite", scenes, tmp_path, *settings)
    expected = Trainer.evaluate(cfg)["AP"]
    assert Trainer.test(cfg, Trainer(cfg).model)["bbox"]["AP"] == pytest.approx(expected, abs=0.02)


def test_an_evaluator_runs_on_the_reported_set_though_that_chooses_nothing(few_scenes, tmp_path):
    register("own", few_scenes)
    settings = ["data.as_published=True", "dataloader.test.dataset.names=own_val"]
    cfg = quick_config("dcn_yolo/lite", "own_train", tmp_path, *settings)
    cfg.dataloader.evaluator = L(Counter)()
    assert Trainer(cfg).train() is None
    assert read_metrics(tmp_path)[-1]["own/images"] == len(DatasetCatalog.get("own_val"))


def test_a_test_loader_may_list_its_images_itself(few_scenes, tmp_path):
    register("own", few_scenes)
    cfg = quick_config("dcn_yolo/lite", few_scenes, tmp_path)
    cfg.dataloader.test.dataset = L(lambda: DatasetCatalog.get("own_val")[:1])()
    cfg.dataloader.evaluator = L(Counter)()
    assert Trainer.test(cfg, Trainer.build_model(cfg)) == {"own": {"images": 1}}


@pytest.mark.parametrize("loader", ["train", "test"])
def test_some_classes_are_not_given_the_numbers_of_a_whole_registered_set(loader, tmp_path):
    register("colours", coloured_set(tmp_path / "set"))
    cfg = quick_config("dcn_yolo/lite", "colours_train", tmp_path / "run", "data.classes=[blue]")
    if loader == "train":
        cfg.data.source = None
        cfg.dataloader.train.dataset = L(get_detection_dataset_dicts)(names="colours_train")
        cfg.dataloader.train.mapper = L(SceneMapper)(is_train=True)
    else:
        cfg.dataloader.test.dataset.names = "colours_val"
        cfg.dataloader.evaluator = L(Counter)()
    with pytest.raises(SpeckDetError, match=f"--classes can't narrow .* dataloader.{loader}"):
        Trainer(cfg)


def test_eval_only_scores_in_float32_as_published(runs, scenes, tmp_path, monkeypatch):
    def refuse(_device):
        raise AssertionError("it asked for 16 bits")

    monkeypatch.setattr("speckdet.inference.backends.pytorch.native_half", refuse)
    settings = [f"train.init_checkpoint={runs('dcn_yolo/lite')}", "train.mixed_precision=True"]
    cfg = quick_config("dcn_yolo/lite", scenes, tmp_path, *settings, "data.as_published=True")
    assert Trainer.evaluate(cfg)["AP"] is not None


def test_without_any_hook_there_is_still_a_model_file(few_scenes, tmp_path):
    bare = type("Bare", (Trainer,), {"build_hooks": lambda _: []})
    assert bare(quick_config("dcn_yolo/lite", few_scenes, tmp_path)).train() and read_model(
        tmp_path
    )


@pytest.mark.parametrize("place", [-1, 99], ids=["before the writer", "after it"])
def test_a_hooks_scores_are_written_as_they_are(place, few_scenes, tmp_path):
    class Scoring(HookBase):
        def after_step(self):
            if self.trainer.iter % 2:
                self.trainer.storage.put_scalar("own", self.trainer.iter**2, smoothing_hint=False)

    class Own(Trainer):
        def build_hooks(self):
            own = super().build_hooks()
            own.insert(place, Scoring())
            return own

    settings = ["train.max_iter=4", "train.log_period=2", "data.val_split=None"]
    Own(quick_config("dcn_yolo/lite", few_scenes, tmp_path, *settings)).train()
    rows = read_metrics(tmp_path)
    assert [(row["iteration"], row["own"]) for row in rows if "own" in row] == [(1, 1), (3, 9)]


def test_a_dead_worker_of_pytorchs_loader_gives_a_message(few_scenes, tmp_path):
    class Dying(Trainer):
        @classmethod
        def build_train_loader(cls, cfg):
            return DataLoader(range(9), num_workers=1, collate_fn=lambda _: os._exit(9))

    with pytest.raises(SpeckDetError, match="A loader process ended"):
        Dying(quick_config("dcn_yolo/lite", few_scenes, tmp_path)).train()


def test_a_loader_that_reads_what_is_held_out_is_stopped(scenes, tmp_path):
    register("own", scenes)

    class Leaky(Trainer):
        @classmethod
        def build_train_loader(cls, cfg):
            mapper = DatasetMapper(True, augmentations=[], image_format="RGB")
            images = DatasetCatalog.get("own_train")
            return build_detection_train_loader(images, mapper=mapper, total_batch_size=60)

    with pytest.raises(SpeckDetError, match="which is held out"):
        Leaky(quick_config("dcn_yolo/lite", "own_train", tmp_path)).train()


def test_a_run_with_a_mapper_resumes_exactly(few_scenes, tmp_path):
    def run(resume):
        cfg = quick_config("dcn_yolo/lite", few_scenes, tmp_path, "train.checkpoint_minutes=0")
        changes = [L(T.RandomFlip)(), L(T.RandomCrop)(crop_type="absolute", crop_size=(64, 64))]
        cfg.dataloader.train.mapper = L(SceneMapper)(is_train=True, augmentations=changes)
        train_config(cfg, resume)
        return read_model(tmp_path)

    unbroken, info = run(resume=False)
    for path in (checkpoints(tmp_path)[-1], tmp_path / "model.safetensors"):
        path.unlink()
    torch.testing.assert_close(run(resume=True)[0], unbroken, rtol=0, atol=0)
    assert info.zoom == 1
