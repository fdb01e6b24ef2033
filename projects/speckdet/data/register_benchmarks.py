"""Import this to register the public benchmarks with Detectron2, as aitodv2_trainval and so on."""

from speckdet.data.catalog import register
from speckdet.data.discovery.benchmarks import BENCHMARKS

for _name in BENCHMARKS:
    register(_name, _name, lazily=True)
