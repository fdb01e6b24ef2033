"""`auto` starts a GPU only for work that takes a CPU longer than that does."""

import pytest

import speckdet
from speckdet import Detector
from speckdet.inference import loading, runner
from speckdet.inference.options import Options
from support import as_user
from support.models import BrightSpots


@pytest.fixture
def gpu(monkeypatch):
    """The network that a GPU would run. It pays from a megapixel on."""
    network = BrightSpots()
    load = loading.load_network

    def load_network(path, device, precision):
        return (network, None) if device == "cuda" else load(path, device, precision)

    monkeypatch.setattr(runner, "gpu_is_visible", lambda: True)
    monkeypatch.setattr(runner, "torch_has_a_gpu", lambda: True)
    monkeypatch.setattr(runner, "load_network", load_network)
    monkeypatch.setattr(loading, "cores", lambda: 2)
    monkeypatch.setattr(loading, "_PIXELS_PER_CORE", 0.5e6)
    return network


@pytest.mark.parametrize(
    ("device", "options", "moves"),
    [
        ("auto", {"zoom": 1}, False),
        ("auto", {"zoom": 3}, True),
        ("auto", {"zoom": 1, "augment": True}, True),
        ("cpu", {"zoom": 3}, False),
    ],
)
def test_one_image(device, options, moves, gpu):
    Detector.load("airplanes", device)(as_user.apron([]), **options)
    assert bool(gpu.seen) == moves


@pytest.mark.parametrize(("count", "moves"), [(2, False), (20, True)])
def test_all_inputs_count_together_and_get_one_device(count, moves, gpu, tmp_path):
    pixels = as_user.apron([], side=256)
    for number in range(count):
        as_user.geotiff(tmp_path / f"in/{number}.tif", pixels, at=(300 * number, 0))
    speckdet.predict("airplanes", tmp_path / "in", tmp_path / "out", preview=False)
    assert len(gpu.seen) == (count if moves else 0)


def test_the_cpu_goes_on_if_the_gpu_fails_to_start(gpu, monkeypatch, caplog):
    def fail():
        raise RuntimeError("CUDA error: out of memory")

    monkeypatch.setattr(runner, "torch_has_a_gpu", fail)
    detector = Detector.load("airplanes")
    detector.plan_for([1e9], Options())
    assert detector.precision == "int8" and "the CPU does the work" in caplog.text


@pytest.mark.cuda
def test_a_real_gpu_takes_large_tiles_and_counts_as_the_cpu_does(monkeypatch):
    image = as_user.apron(as_user.grid(4200, 300), 4200)
    expected = Detector.load("airplanes", "cpu")(image, zoom=1)
    monkeypatch.setattr(loading, "_PIXELS_PER_CORE", 1)
    detector = Detector.load("airplanes")
    assert len(detector(image, zoom=1)) == pytest.approx(len(expected), rel=0.03)
    assert detector.precision != "int8" and detector._large_tile == 2560
