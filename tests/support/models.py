"""Small configs, inputs and stand-in networks."""

from types import SimpleNamespace

import cv2
import numpy as np
import torch
from detectron2.structures import Boxes, Instances

from speckdet import Detector
from speckdet.config.loading import load_config
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.view import InputSpec, views_of
from speckdet.model_files.info import ModelInfo
from speckdet.structures.detections import Detections
from speckdet.training.fit_config import fit_config, model_info
from speckdet.training.loaders import crop_sampler
from speckdet.training.prepare_data import prepare_data

PRESETS = ["dcedet/lite", "dcn_yolo/lite", "specknet/base"]
#: Settings under which a run takes a second or two, and downloads nothing.
QUICK = [
    "train.backbone_weights=None",
    "train.device=cpu",
    "train.mixed_precision=False",
    "train.max_iter=4",
    "train.validations=1",
    "dataloader.batch_size=2",
    "dataloader.crops.size=64",
]


def quick_config(name, data, output, *overrides):
    return load_config(
        name, [*QUICK, f"data.source={data}", f"train.output_dir={output}", *overrides]
    )


def fitted(cfg):
    """What the first two steps of training make of a config."""
    data = prepare_data(cfg)
    cfg = fit_config(cfg, data)
    info, crops = model_info(cfg, data), crop_sampler(cfg, data)
    return SimpleNamespace(cfg=cfg, train_val=data.split, info=info, crops=crops)


def random_boxes(rng, count, size, sides=(2, 32)):
    extent = np.exp(rng.uniform(*np.log(sides), (count, 2)))
    corner = rng.uniform(0, 1, (count, 2)) * (np.array(size) - extent).clip(min=0)
    return np.hstack([corner, corner + extent])


def training_input(objects, size=64, seed=0, classes=3):
    rng = np.random.default_rng(seed)
    instances = Instances(
        (size, size),
        gt_boxes=Boxes(torch.tensor(random_boxes(rng, objects, size), dtype=torch.float32)),
        gt_classes=torch.tensor(rng.integers(classes, size=objects)),
    )
    return {
        "image": torch.tensor(rng.uniform(0, 255, (3, size, size))).float(),
        "instances": instances,
    }


def randomize(module):
    """Weights and statistics far from their initial values, where a missing term would hide."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            values = (
                torch.randn(tensor.shape, generator=generator) / max(tensor[0].numel(), 2) ** 0.5
            )
            tensor.copy_(values.abs() + 0.5 if "running_var" in name else values)
    return module.eval()


class BrightSpots:
    """A network that boxes every bright patch, exactly. It tests all that surrounds a network."""

    batch_pixels, threads = 2**16, 0

    def __init__(self):
        self.seen = []

    def __call__(self, tiles, threshold):
        self.seen += tiles
        return [self._find(tile) for tile in tiles]

    def _find(self, tile):
        _, _, stats, _ = cv2.connectedComponentsWithStats((tile[..., 0] > 127).astype(np.uint8))
        x, y, width, height = stats[1:, :4].T.astype(float)
        boxes = np.column_stack([x, y, x + width, y + height])
        return Detections(boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes), np.int64))


def spot_detector(**changes):
    info = {
        "architecture": {},
        "classes": ["spot"],
        "scaling": Scaling(),
        "thresholds": [0.5],
        "resolution": None,
        "largest_side": 20,
        "trained_on": "",
    }
    return Detector(BrightSpots(), ModelInfo(**info | changes))


def spots(boxes, width, height, bands=3, dtype=np.uint8, dark=20, bright=240):
    image = np.full((height, width, bands), dark, dtype)
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = bright
    return image


def views(samples):
    """As a model of 8-bit colour sees them."""
    return views_of([sample.scene for sample in samples], InputSpec(Scaling()), ReadOptions())
