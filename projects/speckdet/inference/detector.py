"""`Detector`: a trained model, ready to call on an image."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, Self

import cv2
import numpy as np

from speckdet.files import digest
from speckdet.inference.backends.onnx_runtime import OnnxNetwork
from speckdet.inference.reading import Image, Options, Piece, read_pieces
from speckdet.inference.tiling import merge, to_scene
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_exported
from speckdet.structures.detections import Detections
from speckdet.structures.shapes import areas, clipped, outward


class Network(Protocol):
    batch_pixels: int

    def __call__(self, tiles: list[np.ndarray], threshold: float) -> list[Detections]:
        """(H, W, channels) tiles to their detections. Some may score under `threshold`."""


class Detector:
    """Finds objects in a file or an array of any size. No image is resized to fit."""

    def __init__(self, network: Network, info: ModelInfo, identity: str = ""):
        """`identity` tells this model's results from another's: a digest of its file."""
        self.network, self.info, self.identity = network, info, identity

    @classmethod
    def load(cls, model: str | Path, device: str = "auto", mixed_precision: bool = True) -> Self:
        """`model` is a model file, a run folder, an exported .onnx file or a shipped model."""
        if is_exported(model):
            exported = OnnxNetwork(Path(model), device)
            return cls(exported, exported.info, digest(Path(model)))
        # Imported late, so that an exported model runs without waiting for torch.
        from speckdet.inference.backends.pytorch import TorchNetwork
        from speckdet.model_files.model_file import load_model

        module, info = load_model(model)
        return cls(TorchNetwork(module, device, mixed_precision), info, digest(find_model(model)))

    @property
    def classes(self) -> list[str]:
        return self.info.classes

    def __call__(self, image: Image, **options: Any) -> Detections:
        """`image` is a path, or (height, width, bands) with red first. `options`: see `Options`."""
        (found,) = self.stream([image], Options(**options))
        return found

    def stream(
        self,
        images: Iterable[Image],
        options: Options,
        watch: Callable[[Piece], None] = lambda piece: None,
    ) -> Iterator[Detections]:
        """One result per image, in order. Tiles are read ahead, and batched across images."""
        thresholds = self.info.thresholds
        if options.threshold is not None:
            thresholds = [options.threshold] * len(self.classes)
        pieces = (piece for image in images for piece in read_pieces(image, self.info, options))
        parts = []
        for batch in _read_ahead(_batches(pieces, self.network.batch_pixels)):
            tiles = [piece.pixels for piece in batch if piece.pixels is not None]
            results = iter(self.network(tiles, min(thresholds) - 1e-6) if tiles else [])
            for piece in batch:
                watch(piece)
                if piece.pixels is not None:
                    found = _in_window(next(results).above(thresholds), piece, piece.pixels.shape)
                    parts.append((piece.tile, to_scene(found, piece.tile)))
                if piece.number == piece.total:
                    yield merge(parts)
                    parts = []


def _batches(pieces: Iterable[Piece], budget: int) -> Iterator[list[Piece]]:
    batch, pixels = [], 0
    for piece in pieces:
        batch.append(piece)
        pixels += piece.tile.window.width * piece.tile.window.height
        if pixels >= budget:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def _read_ahead(batches: Iterator[list[Piece]], depth: int = 2) -> Iterator[list[Piece]]:
    """Produce the batches in another thread, at most `depth` ahead of their use."""
    with ThreadPoolExecutor(1) as reader:
        waiting = deque(reader.submit(next, batches, None) for _ in range(depth))
        while (batch := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(next, batches, None))
            yield batch


def _in_window(found: Detections, piece: Piece, shape: tuple[int, ...]) -> Detections:
    """At the image's own resolution, and without the boxes that lie mostly on nodata."""
    _, _, width, height = piece.tile.window
    boxes = clipped(found.boxes * ([width / shape[1], height / shape[0]] * 2), width, height)
    found = Detections(boxes, found.scores, found.classes)
    if piece.valid is None:
        return found
    sums, whole = cv2.integral(piece.valid.astype(np.uint8)), outward(boxes)
    x0, y0, x1, y1 = whole.T
    return found[sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0] > areas(whole) / 2]
