"""Create or update the conda environment, without conda."""

import argparse
import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rattler
import yaml
from rattler.exceptions import SolverError

ROOT = Path(__file__).parents[1]
#: What is assumed where the CUDA builds are asked for and no driver is seen, as on a login node.
USUAL_DRIVER = "12.9"


async def solve(device: str) -> Sequence[Any]:
    """As with conda, CONDA_OVERRIDE_CUDA declares a driver's CUDA version."""
    if device == "cuda" and not _has_driver(_machine()):
        os.environ["CONDA_OVERRIDE_CUDA"] = USUAL_DRIVER
    machine = _machine()
    name = "environment-cuda.yml" if device != "cpu" and _has_driver(machine) else "environment.yml"
    print(f"Solving {name}. To choose, run `make DEVICE=cpu` or `make DEVICE=cuda`.", flush=True)
    wanted = yaml.safe_load((ROOT / name).read_bytes())
    try:
        return await rattler.solve(
            wanted["channels"], wanted["dependencies"], virtual_packages=machine
        )
    except SolverError as error:
        remedy = " Update the NVIDIA driver, or run `make DEVICE=cpu`." if "cuda" in name else ""
        print(
            f"{error}\nNo builds fit {name} on this machine.{remedy}", file=sys.stderr, flush=True
        )
        os._exit(1)


def _machine() -> list[Any]:
    found = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides.from_env())
    return [package.into_generic() for package in found]


def _has_driver(machine: Sequence[Any]) -> bool:
    return any(package.name.normalized == "__cuda" for package in machine)


async def create(device: str, prefix: Path | None) -> None:
    packages = await solve(device)
    for package in packages:
        if package.name.normalized in ("detectron2", "pytorch", "torchvision"):
            print(package.name.normalized, package.version, package.build, flush=True)
    if prefix:
        await rattler.install(packages, prefix.resolve(), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, nargs="?", help="without one, only show the builds")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    args = parser.parse_args()
    asyncio.run(create(args.device, args.prefix))
    # Rattler's threads may still be calling into Python, which crashes an orderly shutdown.
    os._exit(0)
