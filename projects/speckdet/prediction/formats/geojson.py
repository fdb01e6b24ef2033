"""RFC 7946 polygons or points in longitude and latitude."""

from pathlib import Path

from msgspec.json import encode

from speckdet.prediction.result import Result
from speckdet.prediction.rings import geometry


def write(path: Path, result: Result) -> None:
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","counts":%s,' % encode(result.counts))
        file.write(b'"made_by":%s,"features":[' % encode(result.provenance._asdict()))
        separator = b"\n"
        for properties, ring in result.rows():
            assert ring is not None
            feature = {"type": "Feature", "geometry": geometry(ring), "properties": properties}
            file.write(separator + encode(feature))
            separator = b",\n"
        file.write(b"\n]}\n")
