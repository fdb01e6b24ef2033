import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torchvision.ops import complete_box_iou_loss

from dcn_yolo import YOLOLoss
from dcn_yolo.assignment import assign
from dcn_yolo.loss import complete_iou
from speckdet.config.building import build
from speckdet.config.loading import load_config
from speckdet.profiling import untrained_model
from support.models import random_boxes, training_input

ANCHORS = torch.tensor([[[9.0, 10], [12, 20]], [[30, 24], [40, 44]]])
STRIDES, SIZES = [8, 16], [(8, 8), (4, 4)]


def plain_assignment(boxes):
    for owner, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
        misfits = {
            (level, anchor): max((x1 - x0) / w, w / (x1 - x0), (y1 - y0) / h, h / (y1 - y0))
            for level, shapes in enumerate(ANCHORS.tolist())
            for anchor, (w, h) in enumerate(shapes)
        }
        for (level, anchor), misfit in misfits.items():
            if misfit < 4 or misfit == min(misfits.values()):
                x, y = (x0 + x1) / 2 / STRIDES[level], (y0 + y1) / 2 / STRIDES[level]
                side_x, side_y = (int(v) + (1 if v - int(v) >= 0.5 else -1) for v in (x, y))
                for cell in ((int(x), int(y)), (side_x, int(y)), (int(x), side_y)):
                    if all(0 <= c < SIZES[level][0] for c in cell):
                        yield level, owner, anchor, *cell


@given(st.integers(0, 10**6), st.integers(0, 30))
def test_assignment(seed, count):
    boxes = torch.tensor(random_boxes(np.random.default_rng(seed), count, 64, (2, 60)))
    found = [
        (level, owner, anchor, *cells[owner, move].tolist())
        for level, (cells, taken) in enumerate(assign(boxes, ANCHORS, STRIDES, SIZES, 4))
        for owner, move, anchor in taken.nonzero().tolist()
    ]
    assert sorted(found) == sorted(plain_assignment(boxes))
    assert {row[1] for row in found} == set(range(count))


def test_ciou_is_torchvisions():
    rng = np.random.default_rng(0)
    first, second = (torch.tensor(random_boxes(rng, 200, 40)) for _ in range(2))
    torch.testing.assert_close(
        1 - complete_iou(first, second), complete_box_iou_loss(first, second), atol=1e-5, rtol=0
    )


def test_the_loss_follows_its_equations(storage):
    targets = [training_input(count, seed=count)["instances"] for count in (0, 12)]
    predictions = [torch.randn(2, *size, 2, 8) for size in SIZES]
    boxes, classes = targets[1].gt_boxes.tensor, targets[1].gt_classes
    box = obj = cls = 0
    for level, (prediction, stride, weight) in enumerate(zip(predictions, STRIDES, (4, 1))):
        wanted = torch.zeros(prediction.shape[:-1])
        rows = [row[1:] for row in plain_assignment(boxes) if row[0] == level]
        for owner, anchor, x, y in rows:
            logits = prediction[1, y, x, anchor]
            centre = (2 * logits[:2].sigmoid() - 0.5 + torch.tensor([x, y])) * stride
            sides = (2 * logits[2:4].sigmoid()) ** 2 * ANCHORS[level, anchor]
            error = complete_box_iou_loss(
                torch.cat([centre - sides / 2, centre + sides / 2]), boxes[owner]
            )
            wanted[1, y, x, anchor] = max(wanted[1, y, x, anchor], 1 - error)
            box += error / len(rows)
            cls += bce(logits[5:], torch.eye(3)[classes[owner]]) * 3 / 80 / len(rows)
        obj += weight * bce(prediction[..., 4], wanted)
    losses = YOLOLoss(0.05, 1.0, 0.5, scale=2)(predictions, targets, ANCHORS, STRIDES)
    torch.testing.assert_close(
        losses, {"loss_box": 0.1 * box, "loss_obj": 2 * obj, "loss_cls": cls}
    )


@pytest.mark.parametrize("name", ["dcn_yolo/aitod", "dcn_yolo/lite"])
def test_norms_and_biases_are_not_decayed(name):
    cfg = load_config(name)
    model = untrained_model(cfg, 3)
    groups = build(cfg.optimizer, model=model).param_groups
    decay = {p: group["weight_decay"] for group in groups for p in group["params"]}
    assert not any(
        decay[p] for key, p in model.named_parameters() if "norm" in key or "bias" in key
    )
    assert decay[model.backbone.bottom_up.stem.weight] > 0


def test_thousands_of_objects_in_one_image_are_all_reported():
    model = untrained_model(
        load_config("dcn_yolo/lite", ["data.fit.anchors.per_level=1"]), 1
    ).eval()
    model.head.anchors.fill_(3)
    for level, layer in enumerate(model.head.predict):
        layer.weight.data.zero_()
        layer.bias.data[4] = 5 if level == 0 else -20
    (output,) = model([{"image": torch.zeros(3, 256, 256)}])
    assert len(output["instances"]) == 64 * 64
