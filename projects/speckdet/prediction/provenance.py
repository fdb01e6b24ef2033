"""What made a result. Every output records it."""

from typing import Any, NamedTuple

from speckdet import __version__
from speckdet.inference.runner import Runner


class Provenance(NamedTuple):
    model: str
    #: The SHA-256 of the model's file, which tells two models of one name apart.
    model_sha256: str
    thresholds: dict[str, float]
    speckdet_version: str = __version__

    def for_table(self, name: str | None = None) -> dict[str, Any]:
        """With one value in each cell: the threshold of this class, or else those of all."""
        listed = "; ".join(f"{key}: {value:g}" for key, value in self.thresholds.items())
        threshold: float | str = self.thresholds[name] if name is not None else listed
        if len(values := set(self.thresholds.values())) == 1:
            threshold = values.pop()
        return {
            "model": self.model,
            "threshold": threshold,
            "speckdet_version": self.speckdet_version,
        }

    @property
    def tags(self) -> dict[str, str]:
        """For the metadata of a raster or a GeoPackage."""
        cells = self.for_table() | {"model_sha256": self.model_sha256}
        return {key: str(value) for key, value in cells.items()}


def provenance_of(runner: Runner, thresholds: list[float]) -> Provenance:
    return Provenance(
        as_unicode(runner.name) or "unnamed",
        runner.identity.partition(" ")[0],
        dict(zip(runner.classes, map(float, thresholds))),
    )


def as_unicode(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return name.encode(errors="replace").decode()
