"""`Runner`: a trained model, and the way from scenes through its tiles to detections."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from speckdet import progress
from speckdet.errors import SpeckDetError
from speckdet.files import digest
from speckdet.imagery.view import View
from speckdet.inference.backends import BlueFirst, Network
from speckdet.inference.backends.averaging import Averaging, turns_of
from speckdet.inference.backends.crowds import Recounting
from speckdet.inference.backends.memory import WithinMemory
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.inference.backends.recall import Memory, Recalling
from speckdet.inference.loading import is_worth_a_gpu, load_network, torch_has_a_gpu
from speckdet.inference.options import Options
from speckdet.inference.pipeline import Watcher, run_tiles
from speckdet.inference.reading import DEFAULT_TILE, SceneTile, expect_tiles, plan_scene_tiles
from speckdet.inference.scale_search import needs_search, search_scale
from speckdet.inference.tiling import Seams, Tile, merge, overlap_for
from speckdet.machine import gpu_is_visible
from speckdet.model_files.info import ModelInfo
from speckdet.model_files.lookup import find_model, is_exported
from speckdet.structures.detections import Detections

logger = logging.getLogger(__name__)

#: From so many on, a scene's tiles get a progress bar.
_MANY_TILES = 16


class Runner:
    def __init__(self, network: Network, info: ModelInfo, identity: str = "", name: str = ""):
        """`identity` tells this model's results from another's: a digest of its file."""
        self.info = info
        self.identity = identity
        self.name = name
        #: The file that it was loaded from, if it was.
        self.path: Path | None = None
        self._seams = Seams(overlap_for(info.span), info.point_gap)
        self._memory = Memory()
        #: Loads it for a GPU, as long as `plan_for` may still move it there.
        self._load_on_gpu: Callable[[], tuple[Network, ModelInfo]] | None = None
        self._use(network)

    def _use(self, network: Network) -> None:
        #: The type that most of the network computes in, such as "int8".
        self.precision: str = getattr(network, "precision", "float32")
        self._large_tile: int = getattr(network, "large_tile", DEFAULT_TILE)
        if getattr(network, "on_gpu", False):
            network = WithinMemory(network, self._seams)
        self.network = network if self.info.channel_order == "RGB" else BlueFirst(network)

    @classmethod
    def load(cls, model: str | Path, device: str = "auto", mixed_precision: bool = True) -> Self:
        """Open a trained model.

            detector = Detector.load("runs/mine", device="cpu")

        Args:
            model: A model file, a run folder, an exported .onnx file, or a shipped model's name.
            device: "auto", "cpu", "cuda" or "cuda:N". With "auto", a SpeckNet model stays on the
                CPU until it is given work for which starting a GPU pays.
            mixed_precision: False computes in float32, where 16 or 8 bits would be faster.

        Raises:
            SpeckDetError: There is no such model or device, or the file is damaged.
        """
        path = Path(model) if is_exported(model) else find_model(model)
        network, info = load_network(path, device, mixed_precision)
        runner = cls(network, info, digest(path), Path(model).name)
        runner.path = path.absolute()
        if device == "auto" and isinstance(network, StoredNetwork) and gpu_is_visible():
            runner._load_on_gpu = partial(load_network, runner.path, "cuda", mixed_precision)
        return runner

    def plan_for(self, pixels: Iterable[float], options: Options) -> None:
        """Move to a GPU if that will finish first. `pixels` are the scenes', at the model's size.

        They are gone through only if there is a choice. Call it before any thread detects.
        """
        if not self._load_on_gpu:
            return
        looks = len(turns_of(self.info.flips)) if options.augment else 1
        if not is_worth_a_gpu(looks * sum(pixels), self.precision):
            return
        load, self._load_on_gpu = self._load_on_gpu, None
        # A run that is still training may have replaced its model file.
        if self.path and self.path.is_file() and digest(self.path) == self.identity:
            try:
                if torch_has_a_gpu():
                    self._use(load()[0])
            except (RuntimeError, SpeckDetError) as error:
                logger.warning("The GPU could not be started, so the CPU does the work: %s", error)

    def _network_for(self, options: Options) -> Network:
        reported_from = min(self.thresholds(options.threshold))
        network: Network = Recalling(self.network, self._memory)
        network = Recounting(network, self.info.architecture, self._seams, reported_from)
        return Averaging(network, self.info) if options.augment else network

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
        tiles_of = self._expected_tiles if threads else self.tiles_of
        tiles = (tile for view in views for tile in tiles_of(view, options))
        thresholds = self.thresholds(0 if keep_weak else options.threshold)
        parts = []
        network = self._network_for(options)
        for done, found in run_tiles(network, tiles, thresholds, watch, threads):
            parts.append((done.tile, found))
            if done.total > _MANY_TILES:
                progress.report(f"Tiles of {done.view.scene.path.name}", done.number, done.total)
            if done.number == done.total:
                yield self.merged(parts, done.view)
                parts = []

    def tiles_of(self, view: View, options: Options) -> list[SceneTile]:
        return plan_scene_tiles(view, self.info.span, options, self._large_tile)

    def _expected_tiles(self, view: View, options: Options) -> list[SceneTile]:
        tiles = self.tiles_of(view, options)
        expect_tiles(tiles)
        return tiles

    def merged(self, parts: Sequence[tuple[Tile, Detections]], view: View) -> Detections:
        """A scene's result, from those of all its tiles."""
        found = merge(parts, self.info.point_gap / min(view.zoom))
        return found.as_kind(self.info.shape).centred_in(view.area)

    def share_of(
        self, view: View, options: Options, rank: int, world: int, watch: Watcher | None = None
    ) -> list[tuple[Tile, Detections]]:
        """One of `world` runs of a scene's tiles. `merged` makes a result of all of them."""
        tiles = self.tiles_of(view, options)
        start, end = len(tiles) * rank // world, len(tiles) * (rank + 1) // world
        thresholds = self.thresholds(options.threshold)
        expect_tiles(tiles[start:])  # The next run may be this process's too.
        try:
            results = run_tiles(self._network_for(options), tiles[start:end], thresholds, watch)
            return [(done.tile, found) for done, found in results]
        finally:
            view.reduced.scene.stop_expecting()

    def at_best_scale(self, views: Sequence[View], options: Options) -> list[View]:
        """If asked to, finds the scale of those that state none, each from its own pixels."""
        chosen = []
        for view in views:
            if needs_search(view, self.info, options):
                tiles = self.tiles_of(replace(view, area=None), Options())
                view = search_scale(view, tiles, self.network, self.info, self._memory)
                if len(views) > 1:  # A single one is read next, from GDAL's cache.
                    view.scene.close()
            chosen.append(view)
        return chosen
