"""Running a command under torchrun."""

from contextlib import AbstractContextManager, nullcontext

from speckdet.machine import launched


def other_processes(device: str) -> AbstractContextManager[None]:
    if not launched():
        return nullcontext()
    from speckdet.training.distributed import process_group  # Only this needs torch.

    return process_group(device)
