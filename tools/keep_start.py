#!/usr/bin/env python
"""Make the backbone of a run of `specknet/start` the weights that SpeckNet starts from."""

import argparse
from pathlib import Path

from safetensors.torch import save_file

import specknet
from speckdet.model_files.model_file import load_model

#: A long run leaves large filters, which a step of the usual size would hardly turn. The norm
#: after each makes up for this factor.
SHRINK = 0.4

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    backbone = load_model(parser.parse_args().run)[0].get_submodule("backbone")
    for layer in backbone.modules():
        if norm := getattr(layer, "norm", None):
            layer.get_parameter("weight").data *= SHRINK
            norm.running_mean *= SHRINK
            norm.running_var *= SHRINK**2
    save_file(backbone.state_dict(), Path(specknet.__file__).with_name("start.safetensors"))
