"""A training step and inference: our Faster R-CNN with NDDM beside stock Detectron2's.

Both have ResNet-18, the paper's FPN and heads, and 3,000 proposals, and get one 800 px image.
Ours has mixed precision where the hardware does, as in training; stock is always float32.
"""

import time
from statistics import median

import torch
from detectron2.utils.events import EventStorage
from measure import in_new_process, median_seconds, process_megabytes
from omegaconf import DictConfig
from torch_parts import stock_config, tiny_objects

from speckdet.config.building import build
from speckdet.config.loading import load_config
from speckdet.inference.backends.pytorch import TorchNetwork
from speckdet.modeling.devices import choose_device, keep_freed_memory
from speckdet.modeling.precision import accelerate, native_half
from speckdet.profiling import untrained_model

SETTINGS = ["model.backbone.bottom_up.depth=18", "train.max_iter=100", "optimizer.lr=0"]
STEPS = 20 if torch.cuda.is_available() else 2


def build_model(stock: bool) -> tuple[torch.nn.Module, DictConfig]:
    cfg = stock_config(SETTINGS) if stock else load_config("dcedet/ablation/table1_nddm", SETTINGS)
    torch.manual_seed(0)
    model = untrained_model(cfg, 8).to(choose_device())
    return model, cfg


def train(stock: bool, objects: int, side: int = 800) -> tuple[float, float]:
    """Seconds per step, and the peak MB."""
    model, cfg = build_model(stock)
    device = choose_device()
    keep_freed_memory()
    if not stock:
        accelerate(model.train(), device, native_half(device))
    optimizer = build(cfg.optimizer, model=model)  # Its state takes the weights' new layout.
    batch = [{"image": torch.rand(3, side, side) * 255, "instances": tiny_objects(objects, side)}]
    seconds = []
    with EventStorage():
        for _ in range(STEPS + 1):
            started = time.perf_counter()
            optimizer.zero_grad()
            loss = torch.stack(list(model(batch).values())).sum()
            loss.backward()
            optimizer.step()
            loss.item()
            seconds.append(time.perf_counter() - started)
    on_gpu = device.type == "cuda"
    return median(
        seconds[1:]
    ), torch.cuda.max_memory_allocated() / 2**20 if on_gpu else process_megabytes()


@torch.no_grad()
def infer() -> None:
    image = torch.randint(256, (800, 800, 3), dtype=torch.uint8)
    stock = build_model(True)[0].eval()
    ours = TorchNetwork(build_model(False)[0])
    rivals = {
        "stock": lambda: stock([{"image": image.permute(2, 0, 1).contiguous()}])[0]["instances"].to(
            "cpu"
        ),
        "ours": lambda: ours([image.numpy()], 0),
    }
    seconds = median_seconds(rivals, STEPS)
    print(f"Inference: stock {seconds['stock']:.2f} s, ours {seconds['ours']:.2f} s")


if __name__ == "__main__":
    for objects in (25, 1500):
        (stock_time, stock_memory), (time_, memory) = (
            in_new_process(train, s, objects) for s in (True, False)
        )
        print(
            f"{objects} objects: stock {stock_time:.2f} s and {stock_memory:.0f} MB, ours "
            f"{time_:.2f} s and {memory:.0f} MB: {stock_time / time_:.1f} x as fast in "
            f"1/{stock_memory / memory:.1f} of the memory"
        )
    infer()
