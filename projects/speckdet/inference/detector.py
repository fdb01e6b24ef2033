"""`Detector`: a trained model, ready to call on an image."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from speckdet.files import digest
from speckdet.imagery.opening import Image, open_scene
from speckdet.imagery.view import View, log_notes, view_of
from speckdet.inference.backends import Network
from speckdet.inference.backends.onnx_runtime import OnnxNetwork
from speckdet.inference.options import Options
from speckdet.inference.reading import Piece, read_pieces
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

    def __call__(
        self,
        image: Image,
        *,
        threshold: float | None = None,
        bands: Sequence[int] | None = None,
        band_names: Sequence[str] | None = None,
        value_scale: float | None = None,
        value_offset: float | None = None,
        unit: str | None = None,
        resolution: float | None = None,
        resample: bool = True,
        zoom: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
    ) -> Detections:
        """Find the objects in one image, best first.

            found = Detector.load("airplanes")("scene.tif", threshold=0.3)

        Args:
            image: A path, a URL, a Pillow image, an open rasterio data set, or an array of
                (height, width, bands) with red first.
            threshold: The least score. By default each class has its own.
            bands: The numbers, from 1, of the bands to read, in the model's order.
            band_names: The name of each of the image's bands, such as "red" or "B04".
            value_offset: Added to the stored values first.
            value_scale: A factor that then brings them to the model's numbers, or to `unit`.
            unit: What the values are after that, such as "reflectance".
            resolution: Metres per pixel, for an image that states none.
            resample: False keeps the image's own size.
            zoom: A factor on the image's size, in place of the one that is worked out.
            tile, overlap: In px. The overlap is at least what the model's objects need.

        Raises:
            SpeckDetError: The image can't be read, or it is unclear what its bands or values are.
        """
        options = Options(
            threshold=threshold,
            bands=bands,
            band_names=band_names,
            value_scale=value_scale,
            value_offset=value_offset,
            unit=unit,
            resolution=resolution,
            resample=resample,
            zoom=zoom,
            tile=tile,
            overlap=overlap,
            find_scale=True,
        )
        with open_scene(image) as scene:
            view = view_of(scene, self.info.needs, options)
            log_notes([view])
            (found,) = self.stream([view], options)
        return found

    def stream(
        self,
        views: Iterable[View],
        options: Options,
        watch: Callable[[Piece], None] = lambda piece: None,
    ) -> Iterator[Detections]:
        """One result per scene, in order. Tiles are read ahead, and batched across scenes."""
        thresholds = self.info.thresholds
        if options.threshold is not None:
            thresholds = [options.threshold] * len(self.classes)
        pieces = (p for view in views for p in read_pieces(view, self.info.largest_side, options))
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
