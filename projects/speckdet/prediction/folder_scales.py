"""One scale for a folder's images of one size, found when the first of them comes up."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from speckdet.errors import SpeckDetError
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.sources import Source, source_path
from speckdet.imagery.view import View, view_of
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.inference.scale_search import find_zoom, needs_search, scale_group, zoomed

#: So many of a folder's images are looked at.
_SAMPLE = 24


class FolderScales:
    def __init__(self, runner: Runner, sources: Sequence[Source], options: Options):
        self._runner = runner
        self._options = options
        self._lock = threading.Lock()
        self._sources: dict[Path, list[Source]] = defaultdict(list)
        for source in sources:
            self._sources[source_path(source).parent].append(source)
        self._samples: dict[Path, list[View]] = {}
        self._zooms: dict[tuple[Path, int, int], float] = {}

    def apply(self, view: View) -> View:
        network = self._runner.network
        info = self._runner.info
        if not needs_search(view, info, self._options):
            return view
        key = scale_group(view.scene)
        with self._lock:
            if key not in self._zooms:
                alike = [own for own in self._sample(key[0]) if scale_group(own.scene) == key]
                try:
                    self._zooms[key] = find_zoom(network, info, alike if len(alike) > 1 else [view])
                except SpeckDetError:  # A damaged neighbour is reported when its turn comes.
                    self._zooms[key] = find_zoom(network, info, [view])
                finally:
                    for own in alike:
                        own.scene.close()
        return zoomed(view, self._zooms[key])

    def _sample(self, folder: Path) -> list[View]:
        """The same in every process, so that all choose alike."""
        if folder not in self._samples:
            sources = self._sources[folder]
            info = self._runner.info
            views = []
            for source in sources[:: -(-len(sources) // _SAMPLE)] if len(sources) > 1 else ():
                with suppress(SpeckDetError), open_scene(source) as scene:
                    views.append(view_of(scene, info.input_spec, self._options))
            self._samples[folder] = [v for v in views if needs_search(v, info, self._options)]
        return self._samples[folder]
