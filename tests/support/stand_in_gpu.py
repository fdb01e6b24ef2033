"""A stand-in for a CUDA device: tensors on the CPU, whose storages are marked.

An operation that mixes devices raises, as on a GPU, and each wait for the device is counted.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

GPU = torch.device("cuda", 0)
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
#: The host has to know their result before it can go on.
WAITING = {
    "nonzero",
    "_local_scalar_dense",
    "item",
    "is_nonzero",
    "_unique2",
    "nms",
    "bincount",
    "masked_select",
    "equal",
}


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def marked(tensor, value=True):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().on_gpu = value
    return tensor


def tensors(*trees):
    """PyTorch's `tree_leaves` would take longer than most operators."""
    found = []
    for tree in trees:
        if isinstance(tree, torch.Tensor):
            found.append(tree)
        elif isinstance(tree, (list, tuple)):
            found += tensors(*tree)
        elif isinstance(tree, dict):
            found += tensors(*tree.values())
    return found


def names_gpu(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class Operators(TorchDispatchMode):
    def __init__(self, waits):
        super().__init__()
        self.waits, self.inside_a_call = waits, False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator._schema.name.partition("::")[2]
        inputs, backward = tensors(args, kwargs), torch._C._current_graph_task_id() != -1
        gpu = any(map(on_gpu, inputs))
        if gpu and name == "copy_":
            self.waits["copy"] += on_gpu(args[0]) != on_gpu(args[1])
            return operator(*args, **kwargs)
        if gpu:
            checked = tensors(args[0], args[2:]) if name in INDEXING else inputs
            if not backward and any(tensor.dim() and not on_gpu(tensor) for tensor in checked):
                raise RuntimeError(f"{operator} got tensors on cuda:0 and on the CPU")
            by_mask = name in INDEXING and any(t.dtype == torch.bool for t in tensors(args[1]))
            unsized = name == "repeat_interleave" and not kwargs.get("output_size")
            self.waits[name] += name in WAITING or by_mask or unsized
        result = operator(*args, **kwargs)
        # A function in C++ makes its scratch tensors on its input's device.
        for tensor in (
            tensors(result) if gpu or backward or (self.inside_a_call and not inputs) else ()
        ):
            marked(tensor)
        return result


class Calls(TorchFunctionMode):
    def __init__(self, operators):
        super().__init__()
        self.operators, self.waits = operators, operators.waits

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        from_gpu = bool(args) and isinstance(args[0], torch.Tensor) and on_gpu(args[0])
        if from_gpu and function == torch.Tensor.device.__get__:
            return GPU
        if from_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda:0 tensor to NumPy")
        if function in (torch.Tensor.to, torch.Tensor.cpu):
            return self.move(function, args, kwargs)
        self.waits["tolist"] += from_gpu and name == "tolist"
        to_gpu = name != "_parse_to" and names_gpu(kwargs.get("device"))
        self.operators.inside_a_call = "device" not in kwargs and any(map(on_gpu, tensors(args)))
        result = function(*args, **(kwargs | {"device": "cpu"} if to_gpu else kwargs))
        self.operators.inside_a_call = False
        if name in ("tensor", "new_tensor") and (to_gpu or from_gpu):
            self.waits["copy"] += 1
            return marked(result.clone())
        return marked(result) if to_gpu and isinstance(result, torch.Tensor) else result

    def move(self, function, args, kwargs):
        tensor, *rest = args
        places = [
            v for v in (*rest, *kwargs.values()) if isinstance(v, torch.Tensor | str | torch.device)
        ]
        target = places[0] if places else tensor if function is torch.Tensor.to else "cpu"
        to_gpu = on_gpu(target) if isinstance(target, torch.Tensor) else names_gpu(target)
        local = {key: "cpu" if names_gpu(value) else value for key, value in kwargs.items()}
        result = function(
            tensor, *("cpu" if names_gpu(value) else value for value in rest), **local
        )
        if to_gpu == on_gpu(tensor):
            return marked(result, to_gpu)
        self.waits["copy"] += 1
        return marked(result.clone(), to_gpu)


def _on_the_cpu(generator):
    class Generator(generator):
        def __new__(cls, device="cpu"):
            return generator.__new__(cls)

        def __init__(self, device="cpu"):
            pass

    return Generator


def _unwatched(export):
    """The tracer passes its own values to operators, which the two modes can't hand on."""

    def run(model, example, *args, **kwargs):
        assert not any(map(on_gpu, tensors(example, list(model.state_dict().values()))))
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return export(model, example, *args, **kwargs)

    return run


@contextmanager
def stand_in_gpu():
    """Yields the waits so far, by their cause."""
    generator = torch.Generator
    autocast, scaler, operators = torch.autocast, torch.amp.GradScaler, Operators(Counter())
    with (
        mock.patch("torch.cuda.is_available", lambda: False),  # So a real one is left alone.
        mock.patch("torch.cuda.device_count", lambda: 1),
        mock.patch("torch.cuda.get_device_capability", lambda _=None: (8, 0)),
        mock.patch("torch.autocast", lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs)),
        mock.patch("torch.amp.GradScaler", lambda _, **kwargs: scaler("cpu", **kwargs)),
        mock.patch("torch.Generator", _on_the_cpu(generator)),
        mock.patch("torch.onnx.export", _unwatched(torch.onnx.export)),
        operators,
        Calls(operators),
    ):
        yield operators.waits
