"""`Detector`: a trained model, ready to call on an image."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import cv2
import numpy as np
import torch
from torch import nn

from speckdet.boxes import areas
from speckdet.data.raster import open_raster
from speckdet.detections import Detections
from speckdet.errors import SpeckDetError
from speckdet.inference.tiling import ALIGNMENT, Tile, merge, overlap_for, plan_tiles, to_scene
from speckdet.models.model_file import ModelInfo, load_model
from speckdet.models.runtime import accelerate, choose_device, fold_norms, native_half

T = TypeVar("T")
Image = str | Path | np.ndarray
DEFAULT_TILE = 1024


class _Piece(NamedTuple):
    tile: Tile
    pixels: np.ndarray | None  # None where the tile is all nodata
    valid: np.ndarray | None
    last: bool  # of its image


class Detector:
    """Finds objects in a file or an array of any size, at its native resolution."""

    def __init__(
        self, model: nn.Module, info: ModelInfo, device: str = "auto", mixed_precision: bool = True
    ):
        """Takes over `model`, whose norms are folded away."""
        self.info, self.device = info, choose_device(device)
        self.model = model.eval().requires_grad_(False)
        fold_norms(model)
        accelerate(model, self.device, native_half(self.device) if mixed_precision else None)
        self.tile, self.overlap = DEFAULT_TILE, overlap_for(info.largest_side)

    @classmethod
    def load(cls, model: str | Path, device: str = "auto", mixed_precision: bool = True) -> Self:
        """`model` is a model file or a run folder."""
        return cls(*load_model(model), device, mixed_precision)

    @property
    def classes(self) -> list[str]:
        return self.info.classes

    def __call__(
        self, image: Image, threshold: float | None = None, bands: Sequence[int] | None = None
    ) -> Detections:
        """
        Args:
            image: A path, or an array of (height, width, bands) with red first.
            threshold: The least score. By default each class has its own, from validation.
            bands: The numbers, from 1, of the bands to read, where they differ from training.
        """
        (found,) = self.stream([image], threshold, bands)
        return found

    def stream(
        self,
        images: Iterable[Image],
        threshold: float | None = None,
        bands: Sequence[int] | None = None,
    ) -> Iterator[Detections]:
        """One result per image, in order. Tiles are read ahead, and batched across images."""
        thresholds = self.info.thresholds if threshold is None else [threshold] * len(self.classes)
        parts = []
        for batch in _read_ahead(self._batches(self._pieces(images, bands))):
            found = self._run([p.pixels for p in batch if p.pixels is not None], min(thresholds))
            for piece in batch:
                if piece.pixels is not None:
                    kept = _on_valid_pixels(next(found).above(thresholds), piece.valid)
                    parts.append((piece.tile, to_scene(kept, piece.tile)))
                if piece.last:
                    yield merge(parts)
                    parts = []

    def _pieces(self, images: Iterable[Image], bands: Sequence[int] | None) -> Iterator[_Piece]:
        if not 0 <= self.overlap <= self.tile - ALIGNMENT:
            raise SpeckDetError(
                f"A tile of {self.tile} px can't overlap by {self.overlap}. Make the tile at least "
                f"{ALIGNMENT} px larger than the overlap."
            )
        scaling = self.info.scaling
        for image in images:
            with open_raster(image) as raster:
                chosen = scaling.select(raster, bands)
                if (raster.dtype == "uint8") != (scaling.low is None):
                    expected = "8-bit" if scaling.low is None else "16-bit or float"
                    raise SpeckDetError(
                        f"{raster.name} is {raster.dtype}, but the model was trained on {expected} "
                        "imagery. Convert it, or train a model on this kind."
                    )
                tiles = plan_tiles(raster.width, raster.height, self.tile, self.overlap)
                for tile in tiles:
                    patch = raster.read(tile.window, chosen)
                    blank = patch.valid is not None and not patch.valid.any()
                    pixels = None if blank else scaling.apply(patch)
                    yield _Piece(tile, pixels, patch.valid, tile is tiles[-1])

    def _batches(self, pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
        # A CPU is fastest on what stays in its cache; a GPU wants all it can get.
        budget = 2**22 if self.device.type == "cuda" else 2**18
        batch, pixels = [], 0
        for piece in pieces:
            batch.append(piece)
            pixels += piece.tile.window.width * piece.tile.window.height
            if pixels >= budget:
                yield batch
                batch, pixels = [], 0
        if batch:
            yield batch

    @torch.inference_mode()
    def _run(self, tiles: list[np.ndarray], threshold: float) -> Iterator[Detections]:
        inputs = [
            {"image": torch.tensor(pixels).permute(2, 0, 1), "score_threshold": threshold}
            for pixels in tiles
        ]
        outputs = self.model(inputs) if inputs else []
        return iter([Detections.from_instances(output["instances"]) for output in outputs])


def _read_ahead(items: Iterator[T], depth: int = 2) -> Iterator[T]:
    """Produce `items` in another thread, at most `depth` ahead of their use."""
    with ThreadPoolExecutor(1) as reader:
        waiting = deque(reader.submit(next, items, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(next, items, None))
            yield item


def _on_valid_pixels(found: Detections, valid: np.ndarray | None) -> Detections:
    """Without the boxes that lie mostly on nodata."""
    if valid is None:
        return found
    sums = cv2.integral(valid.astype(np.uint8))
    outward = np.hstack([np.floor(found.boxes[:, :2]), np.ceil(found.boxes[:, 2:])]).astype(int)
    x0, y0, x1, y1 = outward.T
    return found[sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0] > areas(outward) / 2]
