"""Create or update a conda environment from its environment.yml, without conda."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create(specification: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(specification.read_bytes())
    packages = await rattler.solve(
        wanted["channels"], wanted["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, prefix.resolve(), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
    # Rattler's threads may still be calling into Python, which crashes an orderly shutdown.
    os._exit(0)
