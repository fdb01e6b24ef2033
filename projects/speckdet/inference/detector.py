"""`Detector`: a trained model, ready to call on an image."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from speckdet import progress
from speckdet.files import digest
from speckdet.imagery.opening import Image, open_scene
from speckdet.imagery.view import View, log_notes, view_of
from speckdet.inference.backends import BlueFirst, Network
from speckdet.inference.backends.memory import WithinMemory
from speckdet.inference.loading import load_network
from speckdet.inference.options import Options
from speckdet.inference.pipeline import Watcher, run_pieces
from speckdet.inference.reading import plan_pieces
from speckdet.inference.scale_search import find_zoom, needs_search, scale_group, zoomed
from speckdet.inference.tiling import Tile, merge, overlap_for
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_exported
from speckdet.structures.detections import Detections

#: From so many on, a scene's tiles get a progress bar.
_MANY_TILES = 16


class Detector:
    """Finds objects in a file or an array of any size. No image is resized to fit."""

    def __init__(self, network: Network, info: ModelInfo, identity: str = ""):
        """`identity` tells this model's results from another's: a digest of its file."""
        if getattr(network, "on_gpu", False):
            network = WithinMemory(network, overlap_for(info.largest_side))
        self.network = network if info.channel_order == "RGB" else BlueFirst(network)
        self.info, self.identity = info, identity

    @classmethod
    def load(cls, model: str | Path, device: str = "auto", mixed_precision: bool = True) -> Self:
        """`model` is a model file, a run folder, an exported .onnx file or a shipped model.

        `device` is auto, cpu, cuda or cuda:N. Without `mixed_precision`, all is float32.
        """
        path = Path(model) if is_exported(model) else find_model(model)
        return cls(*load_network(path, device, mixed_precision), digest(path))

    @property
    def classes(self) -> list[str]:
        return self.info.classes

    def thresholds(self, threshold: float | None = None) -> list[float]:
        """Each class's least score: its own, unless one is given for all."""
        return self.info.thresholds if threshold is None else [threshold] * len(self.classes)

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
            (view,) = self.at_best_scale([view_of(scene, self.info.needs, options)], options)
            log_notes([view])
            (found,) = self.stream([view], options)
        return found

    def stream(
        self,
        views: Iterable[View],
        options: Options,
        watch: Watcher | None = None,
        threads: bool = True,
    ) -> Iterator[Detections]:
        """One result per scene, in order. Tiles are read ahead, and batched across scenes.

        A caller that keeps the cores busy by itself turns `threads` off.
        """
        pieces = (p for view in views for p in plan_pieces(view, self.info.largest_side, options))
        parts = []
        for piece, found in run_pieces(
            self.network, pieces, self.thresholds(options.threshold), watch, threads
        ):
            parts.append((piece.tile, found))
            if piece.total > _MANY_TILES:
                progress.report(f"Tiles of {piece.view.scene.path.name}", piece.number, piece.total)
            if piece.number == piece.total:
                yield merge(parts).as_kind(self.info.shape).centred_in(piece.view.area)
                parts = []

    def share_of(
        self, view: View, options: Options, rank: int, world: int, watch: Watcher | None = None
    ) -> list[tuple[Tile, Detections]]:
        """One of `world` runs of a scene's tiles. `merge` makes a result of all of them."""
        pieces = plan_pieces(view, self.info.largest_side, options)
        own = pieces[len(pieces) * rank // world : len(pieces) * (rank + 1) // world]
        results = run_pieces(self.network, own, self.thresholds(options.threshold), watch)
        return [(piece.tile, found) for piece, found in results]

    def at_best_scale(self, views: Sequence[View], options: Options) -> list[View]:
        """If asked to, finds the scale of those that state none. A folder's images of one size
        share a choice.
        """
        groups = defaultdict(list)
        for view in (view for view in views if needs_search(view, self.info, options)):
            groups[scale_group(view.scene)].append(view)
        zooms = {key: find_zoom(self.network, self.info, held) for key, held in groups.items()}
        for view in (view for held in groups.values() for view in held[1:]):
            view.scene.close()
        searched = {id(view): zooms[key] for key, held in groups.items() for view in held}
        return [
            zoomed(view, searched[id(view)]) if id(view) in searched else view for view in views
        ]
