"""Our RPN and box head against Detectron2's, and the sampling between them."""

import numpy as np
import pytest
import torch
from detectron2.modeling import StandardROIHeads
from detectron2.modeling.proposal_generator import RPN
from detectron2.structures import Boxes, ImageList, Instances
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms, generalized_box_iou_loss

from dcedet.heads import proposal_nms, sparse_head
from dcedet.heads.quality import giou_loss
from dcedet.heads.sampling import draw
from dcedet.matching.windowed import AnchorGrid
from speckdet.config.building import build
from speckdet.config.loading import load_config
from speckdet.fitting.objects import TrainingObjects
from speckdet.profiling import untrained_model
from speckdet.training.fit_config import fit_model
from support.models import randomize, training_input

NARROW = [
    "model.backbone.out_channels=8",
    "model.roi_heads.box_head.fc_dims=[16,16]",
    "train.max_iter=10",
]
IMAGES = ImageList(torch.empty(2, 3, 64, 64), [(64, 64), (50, 60)])


def pair(part, stock, *overrides):
    node = load_config("dcedet/aitodv2_r50_1x", [*NARROW, "data.num_classes=3", *overrides]).model[
        part
    ]
    ours = randomize(build(node))
    node._target_ = stock
    theirs = build(node).eval()
    theirs.load_state_dict(ours.state_dict())
    features = {f"p{level}": torch.randn(2, 8, 64 >> level, 64 >> level) for level in range(2, 7)}
    return ours, theirs, features


def test_proposals_are_detectron2s():
    ours, theirs, features = pair(
        "proposal_generator", RPN, "model.proposal_generator.pre_nms_topk=[50,50]"
    )
    for own, other in zip(ours(IMAGES, features)[0], theirs(IMAGES, features)[0]):
        assert len(own) > 10
        torch.testing.assert_close(own.proposal_boxes.tensor, other.proposal_boxes.tensor)


def test_rpn_losses_are_detectron2s_given_the_same_labels(storage):
    ours, theirs, features = pair(
        "proposal_generator", RPN, "model.proposal_generator.batch_size_per_image=4000"
    )
    targets = [training_input(count, seed=count)["instances"] for count in (9, 20)]
    boxes = [target.gt_boxes.tensor for target in targets]
    grid = AnchorGrid.of(ours.anchor_generator, [x.shape[2:] for x in features.values()])
    matches, labels = ours.anchor_matcher(grid, boxes)
    theirs.label_and_sample_anchors = lambda *_: (list(labels), list(torch.cat(boxes)[matches]))
    losses = ours.train()(IMAGES, features, targets)[1]
    assert losses["loss_rpn_loc"] > 0
    torch.testing.assert_close(losses, theirs.train()(IMAGES, features, targets)[1])


def test_the_sparse_head_gives_the_whole_maps_losses_and_gradients(storage, monkeypatch):
    rpn, _, _ = pair("proposal_generator", RPN, "model.proposal_generator.batch_size_per_image=600")
    maps = {f"p{n}": torch.randn(2, 8, 64 >> n, 128 >> n, requires_grad=True) for n in range(2, 7)}
    targets = [training_input(count, seed=count)["instances"] for count in (9, 20)]
    results = []
    for sparse in (False, True):
        monkeypatch.setattr(sparse_head, "is_worthwhile", lambda *_, answer=sparse: answer)
        torch.manual_seed(0)
        losses = rpn.train()(IMAGES, maps, targets)[1]
        inputs = [*maps.values(), *rpn.parameters()]
        results.append((losses, torch.autograd.grad(sum(losses.values()), inputs)))
    assert all(gradient.any() for gradient in results[0][1][:3])
    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-4)


def test_the_sparse_head_learns_under_autocast(storage, monkeypatch):
    rpn, _, maps = pair("proposal_generator", RPN)
    monkeypatch.setattr(sparse_head, "is_worthwhile", lambda *_: True)
    with torch.autocast("cpu", torch.bfloat16):
        losses = rpn.train()(IMAGES, maps, [training_input(9)["instances"]] * 2)[1]
    sum(losses.values()).backward()
    assert all(parameter.grad.any() for parameter in rpn.parameters())


def test_giou_is_torchvisions():
    boxes = [training_input(200, seed=seed)["instances"].gt_boxes.tensor for seed in range(2)]
    torch.testing.assert_close(giou_loss(*boxes), generalized_box_iou_loss(*boxes))


def test_coverage_is_logged_by_size(storage):
    rpn, _, features = pair("proposal_generator", RPN)
    boxes = Boxes(torch.tensor([[4.0, 4, 6, 6], [16, 16, 48, 48]]))
    targets = [Instances((64, 64), gt_boxes=boxes), Instances((64, 64), gt_boxes=boxes[:0])]
    rpn.train()(IMAGES, features, targets)
    logged = {name: value for name, (value, _) in storage.latest().items()}
    assert [logged[f"rpn/covered/{size}"] for size in ("vt", "s", "all")] == [0, 1, 0.5]
    assert logged["rpn/positives_per_object/s"] == 2 * logged["rpn/num_pos_anchors"] > 1
    assert "rpn/covered/m" not in logged


def test_box_losses_are_detectron2s_when_every_proposal_is_drawn(storage):
    settings = ["model.roi_heads.batch_size_per_image=300", "model.roi_heads.positive_fraction=1.0"]
    ours, theirs, features = pair("roi_heads", StandardROIHeads, *settings)
    targets = [training_input(count, seed=count)["instances"] for count in (0, 150)]
    proposals = [
        Instances(
            (64, 64),
            proposal_boxes=training_input(n)["instances"].gt_boxes,
            objectness_logits=torch.zeros(n),
        )
        for n in (300, 150)
    ]
    torch.testing.assert_close(
        *(heads.train()(IMAGES, features, proposals, targets)[1] for heads in (ours, theirs))
    )


def test_the_presets_objectness_target_is_the_proposals_quality():
    rpn = untrained_model(load_config("dcedet/lite"), 1).proposal_generator
    # With no offsets, these have GIoUs of 1, 0.425 and 0.1 with the object.
    anchors = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 4.25], [0, 0, 10, 1]])
    loss, wanted = rpn.fit_positives(torch.zeros(3, 4), anchors, anchors[[0, 0, 0]])
    assert loss.item() == pytest.approx(0.575 + 0.9, rel=1e-5)
    assert wanted.tolist() == pytest.approx([1, 0.5, 0.2], rel=1e-5)


@pytest.mark.parametrize("usual", [(4, 32), (25, 60)])
@pytest.mark.parametrize("sides", [(2, 2), (2, 9), (3, 3), (12, 12), (30, 30), (64, 20)])
def test_the_preset_gives_any_object_a_positive(sides, usual):
    cfg = load_config("dcedet/lite")
    fit_model(
        cfg, 1, 3, TrainingObjects(np.vstack([np.geomspace(usual[:1] * 2, usual[1:] * 2), sides]))
    )
    rpn = build(cfg.model.proposal_generator)
    grid = AnchorGrid.of(rpn.anchor_generator, [(24, 24), (12, 12)])
    corners = torch.rand(30, 1, 2) * 30
    boxes = torch.cat([corners, corners + torch.tensor(sides)], dim=2)
    positives = (rpn.anchor_matcher(grid, boxes.unbind())[1] == 1).sum(dim=1)
    assert positives.min() >= (3 if usual[0] == 4 and sides in ((12, 12), (30, 30)) else 1)


def test_the_presets_class_target_is_the_boxs_quality():
    predictor = untrained_model(load_config("dcedet/lite"), 2).roi_heads.box_predictor
    predictor.loss_weight = {}
    # A perfect box, one with an IoU and GIoU of 0.575, and background.
    boxes = Boxes(torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 5.75], [30, 30, 40, 40]]))
    proposals = Instances(
        (64, 64),
        proposal_boxes=boxes,
        gt_boxes=boxes[[0, 0, 0]],
        gt_classes=torch.tensor([0, 1, 2]),
    )
    logits = torch.randn(3, 3)
    losses = predictor.losses((logits, torch.zeros(3, 4)), [proposals])
    wanted = torch.tensor([[1, 0, 0], [0, 0.5, 0.5], [0, 0, 1]])
    assert losses["loss_cls"].item() == pytest.approx(
        -(wanted * logits.log_softmax(1)).sum().item() / 3, rel=1e-5
    )
    assert losses["loss_box_reg"].item() == pytest.approx(0.425 / 3, rel=1e-5)
    proposals.objectness_logits = torch.tensor([0.25, 0.04, 0.81]).logit()
    (scores,) = predictor.predict_probs((logits, None), [proposals])
    torch.testing.assert_close(scores, logits.softmax(1) * torch.tensor([[0.5], [0.2], [0.9]]))


@given(
    st.lists(st.lists(st.sampled_from([-1, 0, 1]), max_size=30), min_size=1, max_size=3),
    st.integers(1, 20),
)
def test_a_draw_fills_its_quota(rows, size):
    labels = [torch.tensor(row, dtype=torch.int8) for row in rows]
    for row, own, indices, used, positive in zip(rows, labels, *draw(labels, size, 0.25)):
        positives = min(row.count(1), size // 4)
        assert own[indices[positive]].tolist() == [1] * positives
        assert own[indices[used & ~positive]].tolist() == [0] * min(row.count(0), size - positives)
        assert len(indices[used].unique()) == used.sum()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("per_call", [1, 70, 10_000])
def test_nms_is_that_of_each_image_and_level(per_call, device, monkeypatch):
    monkeypatch.setitem(proposal_nms._BOXES_PER_CALL, device, per_call)
    corners = torch.randint(0, 24, (4, 90, 2), device=device).float()
    boxes = torch.cat([corners, corners + 8], dim=2)
    scores = torch.rand(4, 90, device=device)
    usable = torch.rand(4, 90, device=device) < torch.tensor([[0.9], [0], [0.3], [1]]).to(device)
    levels = torch.tensor([0] * 50 + [1] * 30 + [2] * 10, device=device)
    kept = proposal_nms.nms_per_image(boxes, scores, usable, [50, 30, 10], 32, 0.45)
    for image, rows in enumerate(kept):
        (columns,) = usable[image].nonzero(as_tuple=True)
        best = batched_nms(boxes[image, columns], scores[image, columns], levels[columns], 0.45)
        assert rows.tolist() == columns[best].tolist()
