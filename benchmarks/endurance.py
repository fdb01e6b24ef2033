"""Kill a run at 20 random moments, resume it each time, and compare it with an unbroken one."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speckdet.data.synthetic import write_scenes
from speckdet.model_files.model_file import read_model
from speckdet.training.metrics import METRICS_NAME, read_metrics

KILLS = 20
SETTINGS = [
    "train.max_iter=150",
    "train.checkpoint_minutes=0",
    "train.log_period=1",
    "train.backbone_weights=None",
    "train.device=cpu",
    "dataloader.batch_size=2",
    "dataloader.crops.size=64",
]


def start(config: str, data: Path, folder: Path) -> subprocess.Popen:
    flags = [f"--data={data}", f"--output={folder}", "--resume", *SETTINGS]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-m", "speckdet", "train", config, *flags], stdout=quiet, stderr=quiet
    )


def main(config: str, scratch: Path) -> int:
    data = scratch / "data"
    broken = scratch / "broken"
    unbroken = scratch / "unbroken"
    write_scenes(data, {"train": 10, "val": 2}, size=96)
    rng = random.Random(0)
    in_a_save = 0
    for kill, step in enumerate(sorted(rng.sample(range(1, 140, 4), KILLS))):
        process = start(config, data, broken)
        began = time.time()
        metrics = broken / METRICS_NAME
        while not (len(read_metrics(broken)) > step and metrics.stat().st_mtime > began):
            if process.poll() is not None:
                raise SystemExit(f"The run ended by itself, with status {process.returncode}.")
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.1))
        while kill % 2 and process.poll() is None and not any(broken.glob(".partial-*")):
            pass
        process.kill()
        process.wait()
        in_a_save += any(broken.glob(".partial-*"))
    if start(config, data, broken).wait() or start(config, data, unbroken).wait():
        raise SystemExit("A run failed.")
    first, second = read_model(broken)[0], read_model(unbroken)[0]
    same = all(first[name].equal(second[name]) for name in second)
    print(
        f"{config}: {KILLS} kills, {in_a_save} in a save; the weights are "
        f"{'the same' if same else 'DIFFERENT'}"
    )
    return int(not same)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(main(parser.parse_args().config, Path(folder)))
