"""The benchmarks compare what they say they compare."""

import ablation
import gpu_check
import pytest
import race
import step

from speckdet.data.opening import open_dataset
from speckdet.profiling import untrained_model
from support import datasets as sets
from support.models import training_input

PARTS = {
    "GSCEM": "GroupContext",
    "GLFFM": "GLFFM",
    "NDDM": "NDDMMatcher",
    "CONTEXT": "Context",
    "DCR": "DCR",
}
ALL = {"all three": "GSCEM GLFFM NDDM", "both": "CONTEXT DCR"}


def classes_in(model):
    matcher = getattr(getattr(model, "proposal_generator", None), "anchor_matcher", model)
    return {type(part) for part in [*model.modules(), matcher]}


@pytest.mark.slow
@pytest.mark.parametrize("row", ablation.ROWS, ids=lambda row: row.name)
def test_an_ablation_row_has_the_parts_that_it_names(row, storage):
    model = untrained_model(ablation.configure(row, steps=10, seed=0), 3).train()
    kinds = {kind.__name__ for kind in classes_in(model)}
    named = PARTS.keys() & ALL.get(row.name, row.name).split()
    assert {part for part, kind in PARTS.items() if kind in kinds} == named
    assert sum(model([training_input(4, seed=seed) for seed in (0, 1)]).values()).isfinite()


def test_the_stock_entrant_is_detectron2s_own_but_for_the_resnet(tmp_path):
    model = untrained_model(race.configure("detectron2", "any", tmp_path, steps=10), 3)
    model.backbone.bottom_up = None
    assert {kind.__module__.partition(".")[0] for kind in classes_in(model)} == {
        "detectron2",
        "torch",
    }


def test_the_peer_gets_the_same_boxes(tmp_path):
    scenes = {**sets.SCENES, "test": {"d": [(1, 3, 4, 9, 7)]}}
    race.write_yolo(open_dataset(sets.write_coco(tmp_path / "ours", scenes)), tmp_path / "theirs")
    assert sets.contents(open_dataset(tmp_path / "theirs")) == {
        split: {str(number): rows for number, rows in enumerate(images.values())}
        for split, images in scenes.items()
    }


@pytest.mark.trains
@pytest.mark.skipif(not gpu_check.TOY, reason="with a GPU it is the whole check")
def test_the_gpu_check_works_at_toy_sizes(tmp_path, monkeypatch):
    small_head = ["box_head.fc_dims=[16,16]", "batch_size_per_image=16"]
    settings = [*step.SETTINGS, *(f"model.roi_heads.{setting}" for setting in small_head)]
    monkeypatch.setattr(step, "SETTINGS", settings)
    assert gpu_check.main(tmp_path, []) == 0
    table = (tmp_path / "table.md").read_text()
    assert all(f"| {part} (" in table for part in gpu_check.PARTS) and "toy sizes" in table
    monkeypatch.setattr(gpu_check, "pieced", None)
    assert gpu_check.main(tmp_path, ["scene"]) == 1
    assert "TypeError" in (again := (tmp_path / "table.md").read_text()) and "| steps (" in again
