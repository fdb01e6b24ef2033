from argparse import Namespace
from typing import Any

from speckdet.cli.display import print_json
from speckdet.model_files.lookup import shipped_models
from speckdet.model_files.stored_graph import read_graphs
from speckdet.structures.kinds import KIND_NAMES


def run(args: Namespace) -> None:
    models: dict[str, dict[str, Any]] = {}
    for name, path in shipped_models().items():
        info = read_graphs(path)[1]
        card = path.with_suffix(".md")
        models[name] = {
            "summary": card.read_text(encoding="utf-8").split("\n\n")[1],
            "classes": info.classes,
            "shape": info.shape,
            "bands": info.scaling.band_names,
            "resolution": info.resolution,
            "card": str(card),
        }
    if args.json:
        return print_json({"models": models})
    for name, model in models.items():
        scale = f", at {model['resolution']:.2g} m per pixel" if model["resolution"] else ""
        print(f"{name}\n  {model['summary']}\n  Gives {KIND_NAMES[model['shape']]}{scale}.")
        print(f"  Its accuracy and limits: {model['card']}")
