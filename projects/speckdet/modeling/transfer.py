"""Copying arrays to a device while it works on something else."""

from collections.abc import Sequence

import numpy as np
import torch

Moving = tuple[list[torch.Tensor], torch.cuda.Event | None]


class Transfer:
    def __init__(self, device: torch.device):
        self._device = device
        #: Whether a copy can run beside the device's work.
        self.overlaps = device.type == "cuda" and torch.cuda.is_available()
        self._stream = torch.cuda.Stream(device) if self.overlaps else None

    def start(self, arrays: Sequence[np.ndarray]) -> Moving:
        """From any thread. The arrays may be written again once it returns."""
        if self._stream is None:  # NumPy asks for huge pages, so its copy is the faster one.
            return [torch.from_numpy(array.copy()).to(self._device) for array in arrays], None
        tensors = map(torch.from_numpy, arrays)
        # Pinning needs a current device, which is the first GPU in a new thread.
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            moved = [tensor.pin_memory().to(self._device, non_blocking=True) for tensor in tensors]
            return moved, self._stream.record_event()

    def finish(self, moving: Moving) -> list[torch.Tensor]:
        """The device waits for the copy if it has to, and the caller never does."""
        tensors, done = moving
        if done is not None:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(done)
            for tensor in tensors:
                tensor.record_stream(stream)  # Else its memory could be reused too early.
        return tensors
