"""A stand-in for a CUDA graph, on the CPU: the same operators again, on the same tensors.

As in a real one, a Python number is fixed when it is recorded, and waiting for a value is an error.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from support.stand_in_gpu import WAITING, tensors


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator._schema.name.partition("::")[2] in WAITING:
            raise RuntimeError(f"{operator} is not permitted when capturing")
        result = operator(*args, **(kwargs or {}))
        if not (operator.is_view or operator.namespace == "profiler"):
            self.calls.append((operator, args, kwargs or {}, tensors(result)))
        return result


def capture(work, device):
    """Recording does the work here, so the first replay has nothing left to do."""
    with _Recorder() as recorder:
        work()
    replays = iter([[]])

    @torch.no_grad()
    def replay():
        for operator, args, kwargs, outputs in next(replays, recorder.calls):
            for output, result in zip(outputs, tensors(operator(*args, **kwargs))):
                if output.data_ptr() != result.data_ptr():
                    output.copy_(result)

    return replay
