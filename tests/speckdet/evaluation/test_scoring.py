import copy
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.structures import Boxes, Instances
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from speckdet.evaluation.coco_results import score_files
from speckdet.evaluation.evaluator import AITODEvaluator
from speckdet.evaluation.mistakes import confusion_matrix
from speckdet.evaluation.scoring import score
from speckdet.evaluation.thresholds import best_thresholds
from speckdet.structures.detections import Detections
from speckdet.structures.labels import ANY_CLASS, Labels
from speckdet.structures.shapes import Shapes
from support.datasets import write

CASE = Path(__file__).parents[2] / "files/scoring"
TRUTH, RESULTS, EXPECTED = (
    json.loads((CASE / f"{name}.json").read_text()) for name in ("truth", "detections", "expected")
)


def flat(metrics):
    by_class = {
        f"{key}-{name}": value
        for name, row in metrics["classes"].items()
        for key, value in row.items()
    }
    return {key: value for key, value in metrics.items() if key != "classes"} | by_class


def labels(boxes, classes, ignored=False):
    return Labels(boxes, classes, ignored)


def found(boxes, classes, scores=0.9):
    return Detections(
        np.array(boxes, float), np.broadcast_to(scores, len(boxes)), np.array(classes)
    )


def test_the_benchmarks_own_answers(cli):
    metrics = cli("score", CASE / "truth.json", CASE / "detections.json", "--json").json
    assert flat(metrics) == pytest.approx(flat(EXPECTED), abs=1e-4)


def test_ids_and_missing_fields_change_nothing(tmp_path):
    truth = copy.deepcopy(TRUTH)
    for annotation in truth["annotations"]:
        annotation.update(id=0, image_id=str(annotation["image_id"]))
        del annotation["area"]
    truth["images"].reverse()
    metrics = score_files(
        write(tmp_path / "t.json", "\ufeff" + json.dumps(truth)), CASE / "detections.json"
    ).metrics
    assert flat(metrics) == pytest.approx(flat(EXPECTED), abs=1e-4)


def test_the_detectron2_evaluator_agrees(tmp_path):
    register_coco_instances("scoring_case", {}, str(CASE / "truth.json"), str(tmp_path))
    evaluator = AITODEvaluator("scoring_case")
    for image in TRUTH["images"]:
        rows = [row for row in RESULTS if row["image_id"] == image["id"]]
        instances = Instances(
            (800, 800),
            pred_boxes=Boxes(torch.tensor(Shapes.from_xywh([row["bbox"] for row in rows]).boxes)),
            scores=torch.tensor([row["score"] for row in rows]),
            pred_classes=torch.tensor([row["category_id"] for row in rows], dtype=torch.int64),
        )
        evaluator.process([{"image_id": image["id"]}], [{"instances": instances}])
    expected = {key: np.nan if value is None else value for key, value in flat(EXPECTED).items()}
    assert evaluator.evaluate()["bbox"] == pytest.approx(expected, abs=1e-3, nan_ok=True)
    DatasetCatalog.remove("scoring_case")


@given(seed=st.integers(0, 10**6))
def test_pycocotools_agrees(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def box():
        return [
            *rng.uniform(0, 60, 2).round(1).tolist(),
            *rng.choice([4, 6.4, 8, 10, 16, 32, 40], 2).tolist(),
        ]

    annotations, results = [], []
    for number in range(1, rng.integers(2, 90)):
        bbox, ids = (
            box(),
            {"image_id": int(rng.integers(3)), "category_id": int(rng.choice([2, 5]))},
        )
        annotations.append(
            {
                "id": number,
                "bbox": bbox,
                "area": bbox[2] * bbox[3],
                "iscrowd": int(rng.random() < 0.1),
                **ids,
            }
        )
        near = (bbox + rng.integers(-1, 2, 4) * rng.choice([0, 0.5, 1])).tolist()
        results += [
            {**ids, "bbox": b, "score": round(rng.random(), 1)}
            for b in (near, box(), bbox)[: rng.integers(1, 4)]
        ]
    truth = {
        "info": {},
        "images": [{"id": i} for i in range(4)],
        "annotations": annotations,
        "categories": [{"id": i, "name": f"c{i}"} for i in (2, 5, 7)],
    }
    ours = score_files(
        write(tmp_path / "t.json", truth), write(tmp_path / "d.json", results)
    ).matches

    objects = COCO(str(tmp_path / "t.json"))
    theirs = COCOeval(objects, objects.loadRes(results), "bbox")
    theirs.params.maxDets = [1, 100, 1500]
    theirs.params.areaRng = [[0, 1e10], [0, 64], [64, 256], [256, 1024], [1024, 1e10]]
    theirs.evaluate()
    theirs.accumulate()
    np.testing.assert_allclose(
        np.nan_to_num(ours.precision, nan=-1), theirs.eval["precision"][..., -1], atol=1e-9
    )
    np.testing.assert_allclose(np.nan_to_num(ours.recall, nan=-1), theirs.eval["recall"], atol=1e-9)


@pytest.mark.parametrize(("count", "recall"), [(300, 100), (2000, 75)])
def test_1500_detections_per_image_count(count, recall):
    boxes = [[10 * i, 0, 10 * i + 6, 6] for i in range(count)]
    metrics = score([labels(boxes, [0] * count)], [found(boxes, [0] * count)], ["a"]).metrics
    assert metrics["AR1500"] == pytest.approx(recall)
    assert metrics["AP"] == pytest.approx(recall, abs=0.3)
    assert metrics["oLRP_FN"] == pytest.approx(100 - recall)


def test_no_detections_score_zero(cli, tmp_path):
    metrics = cli("score", CASE / "truth.json", write(tmp_path / "d.json", []), "--json").json
    assert (metrics["AP"], metrics["AR1500"], metrics["oLRP"], metrics["oLRP_FP"]) == (
        0,
        0,
        100,
        None,
    )


def test_ignored_regions_count_neither_way():
    truth = labels(
        [[0, 0, 9, 9], [20, 0, 60, 40], [70, 0, 79, 9]], [1, ANY_CLASS, 1], [False, True, True]
    )
    detections = found([[25, 5, 30, 10], [35, 5, 40, 10], [0, 0, 9, 9]], [0, 1, 1], [0.9, 0.9, 0.5])
    evaluation = score([truth], [detections], ["a", "b"])
    assert (evaluation.metrics["AP"], evaluation.metrics["oLRP"]) == pytest.approx((100, 0))
    assert confusion_matrix(evaluation.verdicts, [0, 0], 10).tolist() == [
        [0, 0, 0],
        [0, 1, 0],
        [0, 0, 0],
    ]


def test_the_confusion_matrix():
    hit, confused, missed, faint, nothing = ([x, 0, x + 9, 9] for x in range(0, 100, 20))
    truth = labels([hit, confused, missed, faint], [0, 0, 1, 1])
    detections = found(
        [hit, hit, confused, faint, nothing], [0, 0, 1, 1, 1], [0.9, 0.8, 0.9, 0.2, 0.9]
    )
    verdicts = score([truth, truth], [detections, detections], ["a", "b"]).verdicts
    assert confusion_matrix(verdicts, [0.5, 0.5], 10).tolist() == [
        [2, 2, 0],
        [0, 0, 4],
        [2, 2, 0],
    ]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ([RESULTS[0] | {"image_id": 999}], "result 1: .* no image with the id 999"),
        ([RESULTS[0] | {"category_id": 8}], "no category with the id 8"),
        ([RESULTS[0], {"image_id": 1}], "result 2: .* needs an image_id"),
        ([RESULTS[0] | {"score": float("nan")}], "result 1"),
        ({"boxes": []}, "not a list of COCO results"),
        ("[{", "not valid JSON"),
    ],
)
def test_bad_results_are_named(results, message, cli, tmp_path):
    assert re.search(
        f"d.json.*{message}",
        cli("score", CASE / "truth.json", write(tmp_path / "d.json", results), status=1).err,
    )


def test_the_limit_does_not_choose_a_dense_scenes_threshold(caplog):
    boxes = [[x, y, x + 6, y + 6] for x in range(0, 800, 10) for y in range(0, 500, 10)]
    detections = found(boxes, [0] * 4000, np.linspace(0.4, 0.9, 4000))
    evaluation = score([labels(boxes, [0] * 4000)], [detections], ["a"])
    assert "over 1500 objects" in caplog.text and evaluation.operating_points[0].threshold > 0.7
    whole = evaluation.uncapped
    assert (whole.metrics["AP"], whole.operating_points[0].threshold) == pytest.approx((100, 0.4))
    assert best_thresholds(evaluation) == pytest.approx([0.2])


def test_a_threshold_lies_midway_between_the_last_hit_and_the_first_false_alarm():
    boxes = [(x, 0, x + 8, 8) for x in (0, 20, 40, 60)]
    found = Detections(np.array(boxes, float), np.array([0.9, 0.8, 0.2, 0.1]), np.zeros(4, int))
    evaluation = score([Labels(boxes[:2])], [found], ["seen", "absent"])
    assert best_thresholds(evaluation) == pytest.approx([0.5, 0.5])
    assert best_thresholds(score([Labels(boxes[:3])], [found], ["seen"])) == pytest.approx([0.15])


def test_a_threshold_gives_up_a_little_f1_for_the_right_count():
    # After 80 hits of 100, two in five are right: F1 falls from 88.9 to 88.0 at the true count.
    hits = [True] * 80 + [False, False, False, True, True] * 4 + [False] * 30
    boxes = np.array([(20 * n, 0, 20 * n + 8, 8) for n in range(len(hits) + 12)], float)
    scores = np.linspace(0.9, 0.1, len(hits))
    found = Detections(boxes[: len(hits)], scores, np.zeros(len(hits), int))
    evaluation = score([Labels(boxes[hits + [True] * 12])], [found], ["a"])
    assert len(found.above(best_thresholds(evaluation))) == 100


def test_no_threshold_is_chosen_between_equal_scores():
    boxes = [(x, 0, x + 8, 8) for x in range(0, 160, 20)]
    found = Detections(np.array(boxes, float), [0.9, *[0.5] * 7], np.zeros(8, int))
    assert best_thresholds(score([Labels(boxes[:2])], [found], ["a"])) == pytest.approx([0.7])
