"""Our baselines beside stock Detectron2's, with the same weights and the same batch.

The stock side has none of our code: it is built from Detectron2's classes, and stepped by plain
SGD. Two things are handed over. Its matcher gets the floor that docs/papers.md states. And where it
would draw samples at random, it takes ours, after checking that it could have drawn them.

Detectron2 has no DCN-YOLO. That is held against its own layers in the plain memory layout, with
plain SGD, unfolded norms and one image at a time.
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any
from unittest import mock

import torch
from detectron2.config import LazyCall as L
from detectron2.modeling import FPN, GeneralizedRCNN, ResNet, StandardROIHeads
from detectron2.modeling.backbone import BasicStem
from detectron2.modeling.matcher import Matcher
from detectron2.modeling.proposal_generator import RPN
from detectron2.modeling.sampling import subsample_labels
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from omegaconf import DictConfig
from torch import nn

import dcedet
from dcedet.heads.sampling import Drawn, draw
from speckdet.config.building import build
from speckdet.config.loading import load_config, set_text
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.loading.batches import Batch
from speckdet.modeling.stock import fit_for
from speckdet.training.trainer import Trainer

CONFIGS = [
    "dcedet/faster_rcnn_aitodv2_r50_1x",
    "dcedet/baselines/cascade_rcnn",
    "dcedet/baselines/retinanet",
    "dcedet/baselines/fcos",
    "dcn_yolo/aitod",
]
#: IoUs that differ by less are a tie, which float32 settles by chance.
_TIE = 1e-5


class MatcherWithFloor(Matcher):
    """Each object also claims its best anchor, if that reaches the floor."""

    def __init__(self) -> None:
        super().__init__([0.3, 0.7], [0, -1, 1], allow_low_quality_matches=False)
        #: For each image to come, the anchors that win a tie.
        self.preferred: list[torch.Tensor] = []

    def __call__(self, iou: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        matches, labels = super().__call__(iou)
        best, anchors = (iou + _TIE * self.preferred.pop(0)).max(dim=1)
        for number in best.argsort().tolist():
            if best[number] >= 0.3:
                matches[anchors[number]] = number
                labels[anchors[number]] = 1
        return matches, labels


def stock_model(cfg: DictConfig) -> Any:
    node = deepcopy(cfg).model
    ours = node.backbone.bottom_up
    if ours._target_ is not dcedet.build_resnet:
        return build(node)
    layout = {"stride_in_1x1": False} if ours.depth >= 50 else {}
    node.backbone.bottom_up = L(ResNet)(
        stem=L(BasicStem)(in_channels=ours.in_channels, out_channels=64, norm="BN"),
        stages=L(ResNet.make_default_stages)(depth=ours.depth, norm="BN", **layout),
        out_features=list(ours.out_features),
        freeze_at=ours.freeze_at,
    )
    node.backbone._target_ = FPN
    del node.backbone.enhance, node.backbone.fuse
    if "roi_heads" in node:
        node._target_ = GeneralizedRCNN
        node.proposal_generator.update(_target_=RPN, anchor_matcher=L(MatcherWithFloor)())
        if node.roi_heads._target_ is dcedet.BatchedROIHeads:
            node.roi_heads._target_ = StandardROIHeads
    return build(node)


@contextmanager
def recording_draws(draws: list[Drawn]) -> Iterator[None]:
    def recorded(*arguments: Any) -> Drawn:
        draws.append(draw(*arguments))
        return draws[-1]

    with (
        mock.patch("dcedet.heads.rpn.draw", recorded),
        mock.patch("dcedet.heads.roi_heads.draw", recorded),
    ):
        yield


@contextmanager
def replaying(draws: list[Drawn], faults: list[int]) -> Iterator[None]:
    """`faults` gets, for each image and stage, how many samples Detectron2 could not have drawn."""

    def replay(drawn: Drawn) -> Any:
        images = zip(*drawn)

        def sample(labels: torch.Tensor, size: int, share: float, background: int) -> Any:
            indices, used, positive = next(images)
            positives = indices[positive]
            negatives = indices[used & ~positive]
            with torch.random.fork_rng():
                expected = subsample_labels(labels, size, share, background)
            wrong = (labels[positives] == background) | (labels[positives] < 0)
            faults.append(
                int(wrong.sum() + (labels[negatives] != background).sum())
                + abs(len(expected[0]) - len(positives))
                + abs(len(expected[1]) - len(negatives))
            )
            return positives, negatives

        return sample

    places = ["proposal_generator.rpn", "roi_heads.roi_heads"]
    with ExitStack() as patches:
        for place, drawn in zip(places, draws):
            name = f"detectron2.modeling.{place}.subsample_labels"
            patches.enter_context(mock.patch(name, replay(drawn)))
        yield


def share_unmatched(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Of the longer list of rows, those for which the other has none within 0.01."""
    if not (len(ours) and len(theirs)):
        return float(len(ours) != len(theirs))
    apart = torch.cdist(ours.double(), theirs.double(), p=torch.inf)
    return max((apart.amin(dim=axis) > 0.01).float().mean().item() for axis in (0, 1))


def relative_gap(ours: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor]) -> float:
    """The greatest of any tensor."""
    assert ours.keys() == theirs.keys()
    return max(((ours[n] - theirs[n]).norm() / (theirs[n].norm() + 1e-12)).item() for n in ours)


def compare_training(trainer: Trainer, stock: Any, batch: Batch) -> dict[str, float]:
    ours = trainer.model
    settings = trainer.cfg.optimizer
    draws: list[Drawn] = []
    faults: list[int] = []
    proposals: list[list[Instances]] = []
    hooks = []
    if two_stages := hasattr(stock, "proposal_generator"):

        def keep_and_use_ours(_module: Any, _inputs: Any, outputs: Any) -> Any:
            proposals.append(outputs[0])
            return proposals[0], outputs[1]

        generators = [model.proposal_generator for model in (ours, stock)]
        hooks = [generator.register_forward_hook(keep_and_use_ours) for generator in generators]
    with recording_draws(draws):
        torch.manual_seed(0)
        our_losses = ours(batch)
    if two_stages:
        anchors = draws[0].indices.where(draws[0].positive, -1)
        count = len(Boxes.cat(_anchors(stock, batch)))
        preferred = [torch.isin(torch.arange(count), row).float() for row in anchors]
        stock.proposal_generator.anchor_matcher.preferred = preferred
    with replaying(draws, faults):
        torch.manual_seed(0)
        torch.randint(
            2**62, (1, len(batch))
        )  # What our RPN drew, so that a stock head draws alike.
        their_losses = stock(batch)
    for hook in hooks:
        hook.remove()

    groups = [
        {"params": [p], "weight_decay": settings.weight_decay}
        if p.ndim > 1 or settings.get("decay_norms_and_biases")
        else {"params": [p]}
        for p in stock.parameters()
    ]
    plain = torch.optim.SGD(groups, 1, settings.momentum, nesterov=settings.get("nesterov", False))
    gradients = []
    steps = []
    for model, losses, optimizer in (
        (ours, our_losses, trainer.optimizer),
        (stock, their_losses, plain),
    ):
        torch.stack(list(losses.values())).sum().backward()
        weights = {name: p for name, p in model.named_parameters() if p.grad is not None}
        before = {name: weight.detach().clone() for name, weight in weights.items()}
        gradients.append({name: weight.grad.clone() for name, weight in weights.items()})
        for group in optimizer.param_groups:
            group["lr"] = 100.0  # Else rounding the weights would swamp a small step.
        for _ in range(2):  # The second has momentum.
            for name, weight in weights.items():
                weight.grad = gradients[-1][name].clone()  # A step may overwrite it.
            optimizer.step()
        steps.append({name: weight.detach() - before[name] for name, weight in weights.items()})
        model.load_state_dict(before, strict=False)

    gaps = {}
    if two_stages:
        gaps["proposals"] = max(
            share_unmatched(a.proposal_boxes.tensor, b.proposal_boxes.tensor)
            for a, b in zip(*proposals)
        )
        gaps["sampled labels"] = sum(faults)
    gaps["losses"] = relative_gap(our_losses, their_losses)
    gaps["gradients"] = relative_gap(*gradients)
    gaps["optimizer steps"] = relative_gap(*steps)
    return gaps


def _anchors(stock: Any, batch: Batch) -> list[Boxes]:
    height, width = stock.preprocess_image(batch).tensor.shape[2:]
    generator = stock.proposal_generator.anchor_generator
    sizes = [(-(-height // stride), -(-width // stride)) for stride in generator.strides]
    return generator([torch.empty(0, 0, *size) for size in sizes])


def compare_detections(ours: nn.Module, stock: nn.Module, batch: Batch) -> float:
    """Ours as `eval` runs it, with folded norms."""
    images = [item["image"] for item in batch]
    tiles = [image.permute(1, 2, 0).numpy() for image in images]
    found = TorchNetwork(ours, "cpu", mixed_precision=False)(tiles, 0)
    with torch.no_grad():
        outputs = [stock.eval()([{"image": image}])[0] for image in images]
    shares = []
    for detections, output in zip(found, outputs):
        theirs = output["instances"]
        assert len(theirs), "the model finds nothing, so there is nothing to compare"
        columns = detections.boxes, detections.scores, detections.classes
        our_rows = torch.column_stack([torch.tensor(column) for column in columns])
        their_rows = torch.column_stack(
            [theirs.pred_boxes.tensor, theirs.scores, theirs.pred_classes]
        )
        shares.append(share_unmatched(our_rows, their_rows))
    return max(shares)


def compare(cfg: DictConfig) -> dict[str, float]:
    trainer = Trainer(cfg)
    for name, weight in trainer.model.state_dict().items():
        if name.startswith(("head.cls_score", "head.predict")) and name.endswith("weight"):
            weight *= 20  # Untrained scores nearly tie, and rounding would decide their order.
    stock = stock_model(trainer.cfg)
    stock.load_state_dict(trainer.model.state_dict())
    if isinstance(stock.backbone.bottom_up, ResNet):
        stock.backbone.bottom_up.eval()  # The benchmark fixes the norms' statistics.
    for norm in (*trainer.model.modules(), *stock.modules()):
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0  # With their first statistics, all scores would be alike.
    batch = fit_for(stock, next(iter(trainer.data_loader)))
    with EventStorage():
        gaps = compare_training(trainer, stock, batch)
    return gaps | {"detections": compare_detections(trainer.model, stock, batch)}


def configure(name: str, data: str, *overrides: str) -> DictConfig:
    settings = ["data.train_split=train", "train.device=cpu", "train.mixed_precision=False"]
    settings += ["dataloader.batch_size=8"]
    cfg = load_config(name, [*settings, "train.output_dir=runs/never-written", *overrides])
    if "test_score_thresh" in cfg.model:  # An untrained one-stage model scores about 0.01.
        cfg.model.update(test_score_thresh=0.0, test_topk_candidates=300)
    set_text(cfg, "data.source", data)
    return cfg


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--configs", nargs="+", default=CONFIGS)
    args = parser.parse_args()
    for name in args.configs:
        gaps = compare(configure(name, args.data, *args.overrides))
        print(name, ", ".join(f"{what} {gap:.1g}" for what, gap in gaps.items()), flush=True)
