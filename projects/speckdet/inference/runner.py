"""`Runner`: a trained model, and the way from scenes through its tiles to detections."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from speckdet import progress
from speckdet.files import digest
from speckdet.imagery.view import View
from speckdet.inference.backends import BlueFirst, Network
from speckdet.inference.backends.crowds import Recounting
from speckdet.inference.backends.memory import WithinMemory
from speckdet.inference.loading import load_network
from speckdet.inference.options import Options
from speckdet.inference.pipeline import Watcher, run_tiles
from speckdet.inference.reading import plan_scene_tiles
from speckdet.inference.scale_search import find_zoom, needs_search, scale_group, zoomed
from speckdet.inference.tiling import Seams, Tile, merge, overlap_for
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_exported
from speckdet.structures.detections import Detections

#: From so many on, a scene's tiles get a progress bar.
_MANY_TILES = 16


class Runner:
    def __init__(self, network: Network, info: ModelInfo, identity: str = "", name: str = ""):
        """`identity` tells this model's results from another's: a digest of its file."""
        self._seams = Seams(overlap_for(info.span), info.point_gap)
        #: The type that most of the network computes in, such as "int8".
        self.precision: str = getattr(network, "precision", "float32")
        if getattr(network, "on_gpu", False):
            network = WithinMemory(network, self._seams)
        self.network = network if info.channel_order == "RGB" else BlueFirst(network)
        self.info = info
        self.identity = identity
        self.name = name

    @classmethod
    def load(cls, model: str | Path, device: str = "auto", mixed_precision: bool = True) -> Self:
        """Open a trained model.

            detector = Detector.load("runs/mine", device="cpu")

        Args:
            model: A model file, a run folder, an exported .onnx file, or a shipped model's name.
            device: "auto", "cpu", "cuda" or "cuda:N".
            mixed_precision: False computes in float32, where 16 or 8 bits would be faster.

        Raises:
            SpeckDetError: There is no such model or device, or the file is damaged.
        """
        path = Path(model) if is_exported(model) else find_model(model)
        return cls(*load_network(path, device, mixed_precision), digest(path), Path(model).name)

    def _recounting(self, options: Options) -> Network:
        reported_from = min(self.thresholds(options.threshold))
        return Recounting(self.network, self.info.architecture, self._seams, reported_from)

    @property
    def classes(self) -> list[str]:
        """The names of its classes, in the order of their numbers."""
        return self.info.classes

    def thresholds(self, threshold: float | None = None) -> list[float]:
        """Each class's least score: its own, unless one is given for all."""
        return self.info.thresholds if threshold is None else [threshold] * len(self.classes)

    def stream(
        self,
        views: Iterable[View],
        options: Options,
        watch: Watcher | None = None,
        threads: bool = True,
        keep_weak: bool = False,
    ) -> Iterator[Detections]:
        """One result per scene, in order. Tiles are read ahead, and batched across scenes.

        A caller that keeps the cores busy by itself turns `threads` off. `keep_weak` adds the
        detections under the threshold, which AP needs, and changes none of the others.
        """
        pieces = (p for view in views for p in plan_scene_tiles(view, self.info.span, options))
        parts = []
        least = self.thresholds(0 if keep_weak else options.threshold)
        for piece, found in run_tiles(self._recounting(options), pieces, least, watch, threads):
            parts.append((piece.tile, found))
            if piece.total > _MANY_TILES:
                progress.report(f"Tiles of {piece.view.scene.path.name}", piece.number, piece.total)
            if piece.number == piece.total:
                yield self.merged(parts, piece.view)
                parts = []

    def merged(self, parts: Sequence[tuple[Tile, Detections]], view: View) -> Detections:
        """A scene's result, from those of all its tiles."""
        found = merge(parts, self.info.point_gap / min(view.zoom))
        return found.as_kind(self.info.shape).centred_in(view.area)

    def share_of(
        self, view: View, options: Options, rank: int, world: int, watch: Watcher | None = None
    ) -> list[tuple[Tile, Detections]]:
        """One of `world` runs of a scene's tiles. `merged` makes a result of all of them."""
        pieces = plan_scene_tiles(view, self.info.span, options)
        own = pieces[len(pieces) * rank // world : len(pieces) * (rank + 1) // world]
        results = run_tiles(
            self._recounting(options), own, self.thresholds(options.threshold), watch
        )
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
