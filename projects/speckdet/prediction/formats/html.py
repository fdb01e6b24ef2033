"""One page for a client, which opens offline: the map, the totals, the zones and the method."""

from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from speckdet.own_files import Writer
from speckdet.prediction.survey import CountedInput, Survey
from speckdet.prediction.web_map.layout import GroundFrame
from speckdet.prediction.web_map.pyramid import image_tiles
from speckdet.prediction.web_map.sheets import (
    STEP,
    Sheet,
    described_input,
    described_tile,
    packed_objects,
    sheets_of,
)
from speckdet.visualization.drawing import class_colour

FILE = "map.html"
#: So that it can be sent by e-mail. The imagery gets what the rest leaves.
MOST_BYTES = 24_000_000
#: The page shows no more than this. Its totals count everything.
MOST_OBJECTS, MOST_INPUTS, MOST_ZONE_ROWS = 1_000_000, 5000, 5000


def writers(survey: Survey) -> dict[str, Writer]:
    return {FILE: partial(_write, survey=survey)}


def _write(path: Path, survey: Survey) -> None:
    visible = [each for each in survey.inputs if each.ground.area]
    shown = visible[:MOST_INPUTS]
    maps = [each.view.scene for each in shown if each.view.scene.resolution]
    frame = GroundFrame.around(maps) if maps else None
    chosen = set(map(id, shown))
    sheets = [
        sheet
        for visit, inputs in survey.visits.items()
        for sheet in sheets_of(visit, [each for each in inputs if id(each) in chosen], frame)
    ]
    totals = [total for total in survey.totals if total.zone is None]
    zones = survey.zones[: MOST_ZONE_ROWS // len(totals)]
    share = min(1, MOST_OBJECTS / max(1, sum(len(each.found) for each in shown)))
    omissions = []
    if share < 1:
        omissions.append(f"The map shows a random {share:.0%} of the objects.")
    if len(shown) < len(visible):
        omissions.append(f"The map shows the first {len(shown):,} of {len(visible):,} images.")
    if len(zones) < len(survey.zones):
        omissions.append(f"The first {len(zones):,} of {len(survey.zones):,} zones are listed.")

    data = {
        "step": STEP,
        "classes": [
            {"name": name, "colour": class_colour(number)}
            for number, name in enumerate(survey.classes)
        ],
        "zones": [
            {"name": zone.name, "rings": rings}
            for zone, rings in zip(zones, frame.outlines(zones) if frame else [])
        ],
        "sheets": [_described(sheet, share) for sheet in sheets],
    }
    render = partial(
        _template().render,
        survey=survey,
        title=_title(survey),
        totals=totals,
        zone_totals=[t for t in survey.totals if t.zone is not None and t.zone < len(zones)],
        sheets=sheets,
        omissions=omissions,
        data=data,
    )
    # Base 64 takes four bytes for three.
    _add_imagery(data["sheets"], sheets, (MOST_BYTES - len(_encoded(render()))) * 3 / 4)
    path.write_bytes(_encoded(render()))


def _described(sheet: Sheet, share: float) -> dict[str, Any]:
    return {
        "metres": sheet.metres,
        "inputs": list(map(described_input, sheet.inputs, sheet.placements)),
        "objects": packed_objects(sheet, share),
        "tiles": [],
    }


def _add_imagery(described: Any, sheets: list[Sheet], most_bytes: float) -> None:
    inputs: list[CountedInput] = [each for sheet in sheets for each in sheet.inputs]
    homes = [(number, place) for number, sheet in enumerate(sheets) for place in sheet.placements]
    for tile in image_tiles(inputs, most_bytes):
        number, place = homes[tile.key.input]
        described[number]["tiles"].append(described_tile(tile, place))


def _title(survey: Survey) -> str:
    """The file or the folder, without the path, which is not for the client."""
    paths = [each.view.scene.path for each in survey.inputs]
    common = set.intersection(*({path, *path.parents} for path in paths)) if paths else set()
    return max(common, key=lambda path: len(path.parts), default=Path()).name or "Images"


def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("speckdet.prediction.web_map", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters["whole"] = lambda value: f"{value:,.0f}"
    templates.filters["rough"] = lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return templates.get_template("map.html")


def _encoded(page: str) -> bytes:
    return page.encode(errors="replace")
