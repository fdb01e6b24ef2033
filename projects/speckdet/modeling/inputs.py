"""From Detectron2's list of inputs to a batch, and from boxes back to its outputs."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from detectron2.modeling import detector_postprocess
from detectron2.structures import Boxes, Instances, RotatedBoxes

from speckdet.modeling.traceable import Found

Inputs = list[dict[str, Any]]


def same_size_groups(inputs: Inputs) -> Iterator[Inputs]:
    """Runs of images of one size. Padding one to a neighbour's size would change its result."""
    for _, group in groupby(inputs, key=lambda item: item["image"].shape):
        yield list(group)


def normalised_batch(
    inputs: Inputs, mean: torch.Tensor, std: torch.Tensor, multiple: int
) -> torch.Tensor:
    """(N, C, H, W), channels-last, on the device of `mean`, and padded to a multiple.

    Whole rows are normalised straight into the batch. Doing it by channel, and copying between
    layouts, takes a fifth of a small network's time.
    """
    images = [item["image"] for item in inputs]
    channels = len(mean)
    if images[0].device != mean.device:  # One copy to a GPU, not one for each image.
        stored = [image.permute(1, 2, 0) for image in images]
        moved = torch.cat([image.flatten() for image in stored]).to(mean.device)
        parts = moved.split([image.numel() for image in stored])
        images = [part.view(x.shape).permute(2, 0, 1) for part, x in zip(parts, stored)]
    multiple = max(multiple, 1)  # Detectron2 says 0 for any size.
    height, width = (
        -(-max(x.shape[axis] for x in images) // multiple) * multiple for axis in (1, 2)
    )
    batch = mean.new_zeros(len(images), height, width * channels)
    mean, std = (values.flatten().repeat(width) for values in (mean, std))
    for image, slot in zip(images, batch):
        rows = image.permute(1, 2, 0).flatten(1)
        length = rows.shape[1]
        slot[: len(rows), :length].copy_(rows).sub_(mean[:length]).div_(std[:length])
    return batch.unflatten(2, (width, channels)).permute(0, 3, 1, 2)


def image_numbers(parts: Sequence[torch.Tensor]) -> torch.Tensor:
    """For each row of the images' parts, its image. Nothing is copied to their device."""
    return torch.cat(
        [
            part.new_full((len(part),), number, dtype=torch.int64)
            for number, part in enumerate(parts)
        ]
    )


def object_columns(targets: Sequence[Instances], device: torch.device) -> list[torch.Tensor]:
    """The shapes, the classes and the images of all objects in a batch."""
    shapes = [t.gt_points if t.has("gt_points") else t.gt_boxes.tensor for t in targets]
    columns = torch.cat(shapes), torch.cat([t.gt_classes for t in targets]), image_numbers(shapes)
    return [column.to(device) for column in columns]


def shape_field(prefix: str, rows: torch.Tensor) -> dict[str, Any]:
    """Rows of 4, 5 or 2 numbers as a field of `Instances`, whose name begins "gt" or "pred"."""
    if rows.shape[1] == 2:
        return {f"{prefix}_points": rows}
    return {f"{prefix}_boxes": (Boxes if rows.shape[1] == 4 else RotatedBoxes)(rows)}


def output_for(item: dict[str, Any], found: Found) -> dict[str, Instances]:
    """At the "height" and "width" that the input asks for, if it does."""
    height, width = item["image"].shape[1:]
    rows, scores, classes = found
    size = item.get("height", height), item.get("width", width)
    fields: dict[str, Any] = shape_field("pred", rows) | {"scores": scores, "pred_classes": classes}
    if rows.shape[1] == 4:
        return {"instances": detector_postprocess(Instances((height, width), **fields), *size)}
    # Detectron2's own way knows no points, and cuts those rotated boxes that are nearly level.
    across, down = size[1] / width, size[0] / height
    if rows.shape[1] == 5:
        fields["pred_boxes"].scale(across, down)
    else:
        fields["pred_points"] = torch.stack([rows[:, 0] * across, rows[:, 1] * down], dim=1)
    return {"instances": Instances(size, **fields)}
