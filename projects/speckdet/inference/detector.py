"""`Detector`: a trained model, ready to call on an image."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from speckdet.files import digest
from speckdet.imagery.opening import Image, open_scene
from speckdet.imagery.scene import Scene
from speckdet.inference.backends import Network
from speckdet.inference.backends.onnx_runtime import OnnxNetwork
from speckdet.inference.reading import Options, Piece, read_pieces
from speckdet.inference.tiling import merge, to_scene
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_exported
from speckdet.structures.detections import Detections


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
        (found,) = self.stream([open_scene(image)], Options(**options))
        return found

    def stream(
        self,
        scenes: Iterable[Scene],
        options: Options,
        watch: Callable[[Piece], None] = lambda piece: None,
    ) -> Iterator[Detections]:
        """One result per scene, in order. Tiles are read ahead, and batched across scenes."""
        thresholds = self.info.thresholds
        if options.threshold is not None:
            thresholds = [options.threshold] * len(self.classes)
        pieces = (piece for scene in scenes for piece in read_pieces(scene, self.info, options))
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
    found = found.scale(width / shape[1], height / shape[0]).clip(width, height)
    if piece.valid is None:
        return found
    sums = cv2.integral(piece.valid.astype(np.uint8))
    x0, y0, x1, y1 = found.pixel_bounds.T
    valid = sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
    return found[valid > (x1 - x0) * (y1 - y0) / 2]
