from argparse import Namespace
from pathlib import Path
from typing import Any

from speckdet.cli.display import print_json, print_table
from speckdet.cli.flags.shared import running_arguments
from speckdet.counting.estimate import LEAST_WINDOWS
from speckdet.data.discovery.review_record import is_review
from speckdet.errors import SpeckDetError
from speckdet.review.layers import layer_path
from speckdet.review.review import Review
from speckdet.words import counted

#: The precision that the last line suggests.
_TARGET = 0.1


def open_review(args: Namespace, wait: bool = True) -> Review:
    return Review(
        args.output,
        args.inputs,
        model=args.model,
        threshold=args.threshold,
        aoi=args.aoi,
        visits=args.visits,
        seed=args.seed,
        wait=wait,
        **running_arguments(args),
    )


def run(args: Namespace) -> int:
    if not (args.model or is_review(args.output)):
        raise SpeckDetError(
            f"{args.output} holds no review. To start one, pass its inputs and --model."
        )
    review = open_review(args)
    layers = review.draw_for_qgis(args.draw) if args.draw else []
    figures = review.estimate()
    # The totals come first, so that a file that can't be written doesn't hide them.
    if args.json:
        print_json(figures)
    else:
        _print_totals(review, figures["visits"], layers)
    files = review.write(args.formats)
    if not args.json:
        print(f"Results: {files[0].parent}")
    return 0


def _print_totals(review: Review, visits: list[dict[str, Any]], layers: list[Path]) -> None:
    for visit in visits:
        if len(visits) > 1:
            print(f"Visit {visit['name']}")
        _print_visit(visit, review.windows_needed(_TARGET, visit["name"]))
    too_few = [number for number, visit in enumerate(visits) if visit["all"] and visit["note"]]
    if not layers:
        paths = [layer_path(review.folder, number, len(visits)) for number in too_few]
        layers = [path for path in paths if path.exists()]
    for layer in layers:
        print(f"In {layer}, correct the objects, tick each window as done, and run this again.")
    if too_few and not layers:
        print(
            f"To correct windows: speckdet review --output {review.folder}. Or pass --draw 60 to "
            "get them as a layer for QGIS."
        )


def _print_visit(visit: dict[str, Any], needed: int | None) -> None:
    if visit["all"] is None:
        print("It has no data in the area of interest.")
        return
    by_class = list(visit["estimates"].items())
    if len(by_class) > 1:
        by_class.append(("all classes", visit["all"]))
    header = ["estimate", "95 % interval", "model alone"]
    print_table(["class", *header], [[name, *_cells(figure)] for name, figure in by_class])
    if visit["zones"]:
        rows = [row for zone in visit["zones"] for row in _zone_rows(zone)]
        print_table(["zone", *header, "windows"], rows)
    remarks = [
        f"{visit['windows']:,} of {counted(visit['all_windows'], 'window')} drawn and reviewed"
    ]
    if visit["skipped"]:
        remarks.append(f"{visit['skipped']:,} as can't tell")
    if visit["picked"]:
        remarks.append(f"{visit['picked']:,} more picked by hand or taught")
    print(f"{', '.join(remarks)}.")
    if visit["out_of_turn"]:
        print(
            f"{visit['out_of_turn']:,} more join the sample once the windows before them are "
            "ticked, as done or as cant_tell."
        )
    if visit["note"]:
        print(f"An interval takes {LEAST_WINDOWS} windows, or all of them.")
    elif needed:
        print(f"About {needed:,} more would narrow the interval to {2 * _TARGET:.0%} of the total.")
    elif visit["all"]["precision"] > _TARGET:
        print(f"To bring it to within {_TARGET:.0%}, answer the windows marked as can't tell.")


def _zone_rows(zone: dict[str, Any]) -> list[list[Any]]:
    if zone["all"] is None:
        return [[zone["name"], None, "no data", None, None]]
    rows = [[zone["name"], *_cells(zone["all"]), zone["windows"]]]
    if len(zone["estimates"]) > 1:
        rows += [[f"  {name}", *_cells(figure), ""] for name, figure in zone["estimates"].items()]
    return rows


def _cells(figure: dict[str, Any]) -> list[Any]:
    interval = "too few windows"
    if figure["low"] is not None:
        is_exact = figure["low"] == figure["high"]
        interval = "exact" if is_exact else f"{figure['low']:,.0f} to {figure['high']:,.0f}"
    return [round(figure["total"]), interval, figure["model"]]
