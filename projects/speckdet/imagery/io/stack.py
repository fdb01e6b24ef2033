"""A scene whose bands lie in several files."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speckdet.errors import SpeckDetError
from speckdet.imagery.geo.dates import day_in
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.scene import Band, Encoding, Scene, StoredPixels, Window


class Layer(NamedTuple):
    """Where one band is, and what the product states of it."""

    source: Path | str
    band: Band
    number: int = 1  # in its file
    archive: Path | None = None


class StackScene(Scene):
    """On the grid of its first layer. The others' files are opened only if they are needed."""

    def __init__(self, path: Path, name: str, layers: Sequence[Layer]):
        self.path = path
        self.name = name
        self.open_picture: Callable[[], Scene] | None = None
        self._picture: Scene | None = None
        self._layers = layers
        self._files: dict[Path | str, RasterScene] = {}
        first = self._first = self._file(layers[0])
        self.width = first.width
        self.height = first.height
        self.dtype = first.dtype
        self.ground = first.ground
        self.georeferencing_fault = first.georeferencing_fault
        self.nodata = first.nodata
        self.sensor = first.sensor
        self.unit = first.unit
        self.date = first.date or day_in(first.path.stem)
        self.time = first.time
        self.sequential = first.sequential
        self.readers = first.readers
        self.count = len(layers)
        self.bands = list(range(1, len(layers) + 1))

    def band(self, number: int) -> Band:
        return self._layers[number - 1].band

    def encoding(self, number: int) -> Encoding | None:
        layer = self._layers[number - 1]
        return layer.band.encoding or self._file(layer).encoding(layer.number)

    def sources(self, bands: Sequence[int] | None = None) -> list[Path | str]:
        files = [self._first, *(self._file(self._layers[n - 1]) for n in bands or self.bands)]
        found = [source for file in files for source in file.sources()]
        return list(dict.fromkeys([*self.metadata_sources, *found]))

    def picture(self) -> Scene | None:
        if self.open_picture and not self._picture:
            self._picture = self.open_picture()
            self._picture.notes = ("its 8-bit picture is read, since that suits the model",)
        return self._picture

    def expect(self, windows: Sequence[Window], bands: list[int], spare_bytes: int) -> None:
        for file, numbers in self._numbers_by_file(bands).items():
            in_file = [self._window_in(file, window) for window in windows]
            file.expect(in_file, numbers, spare_bytes * len(numbers) // len(bands))

    def stop_expecting(self) -> None:
        for file in self._files.values():
            file.stop_expecting()

    def read_stored(self, window: Window, bands: list[int]) -> StoredPixels:
        planes: dict[tuple[RasterScene, int], np.ndarray] = {}
        masks = []
        for file, numbers in self._numbers_by_file(bands).items():
            # The files share GDAL's one cache, which has to hold two rows of blocks of each.
            file.cache_bytes = max(file.cache_bytes, 2048 * 2 * self.width * len(bands))
            pixels, valid = self._read_file(file, window, numbers)
            planes |= {(file, number): pixels[..., i] for i, number in enumerate(numbers)}
            if valid is not None:
                masks.append(valid)
        layers = [self._layers[band - 1] for band in bands]
        stacked = np.stack([planes[self._file(layer), layer.number] for layer in layers])
        return StoredPixels(
            stacked.transpose(1, 2, 0), np.logical_and.reduce(masks) if masks else None
        )

    def close(self) -> None:
        for file in self._files.values():
            file.close()
        if self._picture:
            self._picture.close()

    def _file(self, layer: Layer) -> RasterScene:
        if layer.source not in self._files:
            file = RasterScene(layer.source, layer.archive)
            if self._files and not same_ground(file, self._first):
                raise SpeckDetError(
                    f"{file.name} does not cover the same ground as {self._first.name}, so they "
                    "are no bands of one scene. Export them on one grid."
                )
            self._files[layer.source] = file
        if layer.number > (file := self._files[layer.source]).count:
            raise SpeckDetError(f"{file.name} has no band {layer.number}. Correct {self.name}.")
        return file

    def _numbers_by_file(self, bands: list[int]) -> dict[RasterScene, list[int]]:
        numbers = defaultdict(list)
        for layer in (self._layers[band - 1] for band in bands):
            numbers[self._file(layer)].append(layer.number)
        return numbers

    def _read_file(self, file: RasterScene, window: Window, numbers: list[int]) -> StoredPixels:
        pixels, valid = file.read_stored(self._window_in(file, window), numbers)
        if (file.width, file.height) == (self.width, self.height):
            return StoredPixels(pixels, valid)
        xs, ys = self._nearest_in(file, window)
        nearest = np.ix_(ys - ys[0], xs - xs[0])
        return StoredPixels(pixels[nearest], None if valid is None else valid[nearest])

    def _window_in(self, file: RasterScene, window: Window) -> Window:
        xs, ys = self._nearest_in(file, window)
        return Window(int(xs[0]), int(ys[0]), int(xs[-1] - xs[0] + 1), int(ys[-1] - ys[0] + 1))

    def _nearest_in(self, file: RasterScene, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The file's column for each of the window's, and its row for each."""
        x0, y0, x1, y1 = window.bounds
        xs = (np.arange(x0, x1) * 2 + 1) * file.width // (2 * self.width)
        ys = (np.arange(y0, y1) * 2 + 1) * file.height // (2 * self.height)
        return xs, ys


def same_ground(first: Scene, second: Scene) -> bool:
    """To within a pixel of the coarser one. Pictures that are no maps need the same size."""
    sizes = np.array([(scene.width, scene.height) for scene in (first, second)], float)
    if not (first.ground and second.ground):
        return not (first.ground or second.ground) and (sizes[0] == sizes[1]).all()
    if first.ground.crs != second.ground.crs:
        return False
    unit = np.array([(0, 0), (1, 0), (1, 1)])
    shares = second.ground.to_pixels(first.ground.to_map(unit * sizes[0])) / sizes[1]
    return bool((abs(shares - unit) * sizes.min(axis=0) < 0.75).all())
