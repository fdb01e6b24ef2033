"""The windowed matchers beside Detectron2's IoU matcher, on the paper's 159,882 anchors."""

from functools import partial

import torch
from detectron2.modeling.matcher import Matcher
from detectron2.structures import Boxes, pairwise_iou
from measure import median_seconds
from torch_parts import tensor_megabytes, tiny_objects

from dcedet import DotDMatcher, NDDMMatcher, NWDRKAMatcher, RFLAMatcher
from dcedet.matching.windowed import AnchorGrid, WindowedMatcher
from speckdet.config.building import build
from speckdet.config.loading import load_config

MATCHERS = {
    "NDDM at α 0.3": NDDMMatcher(0.3),
    "NDDM at α 0.85": NDDMMatcher(0.85),
    "DotD": DotDMatcher(),
    "NWD-RKA": NWDRKAMatcher(),
    "RFLA": RFLAMatcher(),
}


def main() -> None:
    generator = build(
        load_config("dcedet/aitodv2_r50_1x").model.proposal_generator.anchor_generator
    )
    sizes = [[-(-800 // stride)] * 2 for stride in generator.strides]
    anchors = Boxes.cat(generator([torch.empty(0, 0, *size) for size in sizes]))

    def stock(boxes: Boxes) -> object:
        return Matcher([0.3, 0.7], [0, -1, 1], True)(pairwise_iou(boxes, anchors))

    def windowed(boxes: Boxes, matcher: WindowedMatcher) -> object:
        return matcher(AnchorGrid.of(generator, sizes), [boxes.tensor])

    for count, rounds in ((25, 30), (1500, 1)):
        boxes = tiny_objects(count).gt_boxes
        rivals = {"Detectron2": partial(stock, boxes)}
        rivals |= {name: partial(windowed, boxes, own) for name, own in MATCHERS.items()}
        seconds = median_seconds(rivals, rounds)
        memory = {name: tensor_megabytes(work) for name, work in rivals.items()}
        for name in rivals:
            print(
                f"{count} objects, {name}: {1000 * seconds[name]:.1f} ms "
                f"({seconds['Detectron2'] / seconds[name]:.0f} x), {memory[name]:.1f} MB "
                f"(1/{memory['Detectron2'] / memory[name]:.0f})"
            )


if __name__ == "__main__":
    main()
