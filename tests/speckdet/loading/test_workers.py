"""The loader's processes: what they share, and that they never hang or stay behind."""

import os
import resource
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.raster import RasterScene
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Window
from speckdet.imagery.view import InputSpec, view_of
from speckdet.loading.image_cache import ImageCache
from speckdet.loading.workers import in_workers
from speckdet.training.trainer import Trainer
from support.datasets import write_raster
from support.forked import Forked
from support.models import QUICK, quick_config


def batches(scenes, workers, *settings):
    cfg = quick_config(
        "specknet/base", scenes, "unused", f"dataloader.workers={workers}", *settings
    )
    return [
        [(item["image"], item["instances"].gt_boxes.tensor) for item in batch]
        for batch in list(islice(Trainer.build_train_loader(cfg), 12))
    ]


@pytest.mark.slow
def test_any_workers_and_any_cache_give_the_same_batches(scenes):
    expected = batches(scenes, 0)
    assert expected[0][0][0].dtype == torch.uint8
    for settings in (
        [1],
        [3, "dataloader.cache_megabytes=0"],
        [2, "dataloader.cache_megabytes=1", "dataloader.disk_cache_megabytes=0"],
    ):
        torch.testing.assert_close(batches(scenes, *settings), expected, atol=0, rtol=0)


@pytest.mark.parametrize("budgets", [(100, 0), (0, 100)])
def test_an_image_is_decoded_once_for_all_workers(budgets, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    pixels = rng.integers(1, 4000, (700, 4200, 3)).astype(np.int16)
    pixels[300:400, 1001:1203] = -9999
    scaling = Scaling(3, low=[0] * 3, high=[4000] * 3)
    view = view_of(
        open_scene(write_raster(tmp_path / "a.tif", pixels)), InputSpec(scaling), ReadOptions()
    )
    windows = [Window(rng.integers(700, 1300), rng.integers(600), 300, 100) for _ in range(20)]
    expected = [view.read(window).pixels for window in windows]
    view.scene.close()
    cache = ImageCache([view], *budgets)
    cache.reserve()
    read = list(islice(in_workers(lambda n: cache.read(0, windows[n % 20]), 0, 2), 20))
    monkeypatch.setattr(RasterScene, "read_stored", None)
    np.testing.assert_array_equal(read, expected)
    np.testing.assert_array_equal([cache.read(0, window) for window in windows], expected)


def training(scenes, folder, *settings):
    """Python's arguments."""
    command = ["train", "dcn_yolo/lite", "--data", scenes, "--output", folder, *QUICK, *settings]
    return ["-m", "speckdet", *command, "dataloader.workers=4", "data.val_split=None"]


def session(process):
    """The processes that are left of it."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, leader = path.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        found += [int(path.parent.name)] if int(leader) == process.pid and state != "Z" else []
    return found


@pytest.mark.trains
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
class TestFaults:
    def test_few_file_descriptors_and_little_shared_memory(self, scenes, tmp_path):
        """/dev/shm is made tiny where the system lets us. In any case, nothing may be mapped
        there.
        """
        shrink = [
            "unshare",
            "-rm",
            "sh",
            "-c",
            'mount -t tmpfs -o size=64k none /dev/shm && exec "$@"',
            "sh",
        ]
        allowed = subprocess.run([*shrink, "true"], capture_output=True).returncode == 0
        arguments = training(scenes, tmp_path, "dataloader.batch_size=64", "train.max_iter=12")
        process = subprocess.Popen(
            [*(shrink if allowed else []), sys.executable, *arguments],
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        )
        maps = [Path(f"/proc/{pid}/maps").read_text() for pid in self.workers(process)]
        assert not any("/dev/shm/torch" in text for text in maps)
        assert process.wait(120) == 0, process.stderr.read()
        assert not session(process)

    def test_a_killed_worker_is_a_clear_error(self, few_scenes, tmp_path):
        with Forked(*training(few_scenes, tmp_path, "train.max_iter=100000")) as process:
            os.kill(self.workers(process)[0], signal.SIGKILL)
            _, log = process.communicate()
        assert process.poll() == 1 and "A loader process ended with status -9" in log
        assert "Traceback" not in log and not session(process)

    def test_workers_end_with_a_killed_trainer(self, few_scenes, tmp_path):
        with Forked(*training(few_scenes, tmp_path, "train.max_iter=100000")) as process:
            self.workers(process)
            process.kill()
            assert "Traceback" not in process.communicate()[1]  # They hold this pipe too.

    @staticmethod
    def workers(process):
        while len(others := sorted(set(session(process)) - {process.pid})) < 4:
            assert process.poll() is None, process.communicate()
            time.sleep(0.2)
        return others


@pytest.mark.slow
def test_a_program_that_leaves_the_loader_open_still_ends():
    program = "from speckdet.loading.workers import *; it = in_workers(int, 0, 2); next(it)"
    subprocess.run([sys.executable, "-c", program], timeout=60, check=True)
