"""Which of a scene's bands a model reads."""

from speckdet.errors import SpeckDetError
from speckdet.imagery.radiometry.bands import SENTINEL2, band_name, common_names, match_bands
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Scene


def scene_band_names(
    scene: Scene, stated: ReadOptions, sensor: str | None
) -> dict[int, str | None]:
    """By number, in the order of `scene.bands`. Numbers are `sensor`'s, unless it has its own."""
    numbers = scene.bands
    names = [scene.band(number).name for number in scene.bands]
    if stated.band_names:
        if len(stated.band_names) not in (len(numbers), scene.count):
            raise SpeckDetError(
                f"{scene.name} has {len(numbers)} band(s), but --band-names lists "
                f"{len(stated.band_names)}. Name each, in the file's order."
            )
        numbers = (
            sorted(numbers)
            if len(stated.band_names) == len(numbers)
            else [*range(1, scene.count + 1)]
        )
        names = [band_name(text) or text.strip().lower() for text in stated.band_names]
    return dict(zip(numbers, common_names(names, scene.sensor or sensor)))


def choose_bands(scene: Scene, scaling: Scaling, stated: ReadOptions) -> list[int | None]:
    """By name where both have names, else by position. None is an optional band that it lacks."""
    found = len(scene.bands)
    needed = scaling.bands_used
    example = f"--bands {','.join(str(band + 1) for band in range(needed))}"
    if stated.bands:
        if (
            len(stated.bands) != needed
            or not 1 <= min(stated.bands) <= max(stated.bands) <= scene.count
        ):
            raise SpeckDetError(
                f"{scene.name}: bands {list(stated.bands)} don't fit. Name {needed} of its "
                f"{scene.count}, numbered from 1, as in {example}."
            )
        return list(stated.bands)
    # Grey and colour photos stand in for each other.
    photos = scaling.low is None and {found, needed} == {1, 3}
    if wanted := scaling.band_names:
        # The colours have the same numbers on Sentinel-2 and on today's Landsat.
        offered = scene_band_names(scene, stated, scaling.sensor or SENTINEL2)
        if not scaling.sensor:
            wanted = common_names(wanted, scene.sensor or SENTINEL2)
        if any(offered.values()) and not (photos and found == 1):
            return _by_name(scene, scaling, wanted, offered, example)
    if found == scaling.source_bands:
        return list(scaling.bands or scene.bands)
    if photos and (not scaling.bands or found == 1):
        return list(scene.bands)
    if found == needed - len(optional := scaling.optional_channels):
        numbers = iter(scene.bands)
        return [None if place in optional else next(numbers) for place in range(needed)]
    order = f" ({', '.join(name or '?' for name in wanted)})" if wanted else ""
    remedy = (
        f"Pass the {needed} to use, in the model's order{order}, as in {example}."
        if scene.count >= needed
        else f"It needs {needed}{order}. Use imagery like its training data, or train on this kind."
    )
    if found == 1 and wanted:
        remedy += " If each band is a file, name those for their bands, as NAME_red or NAME_B04."
    if scene.height <= 16 < found:
        remedy = "If it has its bands first, pass `array.transpose(1, 2, 0)`."
    raise SpeckDetError(
        f"{scene.name} has {found} band(s), but the model was trained on images with "
        f"{scaling.source_bands}. {remedy}"
    )


def _by_name(
    scene: Scene,
    scaling: Scaling,
    wanted: list[str | None],
    offered: dict[int, str | None],
    example: str,
) -> list[int | None]:
    chosen = match_bands(wanted, offered)
    if scaling.bands and len(offered) == scaling.source_bands:
        # A band that had no name in training is where it was then.
        chosen = [own if name else band for own, name, band in zip(chosen, wanted, scaling.bands)]
    if twice := [name for name in wanted if name and list(offered.values()).count(name) > 1]:
        numbers = [str(number) for number, name in offered.items() if name == twice[0]]
        raise SpeckDetError(
            f"{scene.name} has {twice[0]} more than once, as bands {' and '.join(numbers)}. Pick "
            f"the bands to read, in the order {', '.join(name or '?' for name in wanted)}, as "
            f"in {example}."
        )
    missing = [
        name or f"number {place + 1}"
        for place, (name, number) in enumerate(zip(wanted, chosen))
        if number is None and place not in scaling.optional_channels
    ]
    if missing:
        remedy = (
            f"If it is there, name the file's bands with --band-names, or pick them as in "
            f"{example}."
            if scene.count >= len(wanted)
            else "Use imagery that has it, or train a model on this kind."
        )
        raise SpeckDetError(
            f"{scene.name} lacks the model's band(s) {', '.join(missing)}: its {len(offered)} "
            f"band(s) are {', '.join(name or 'unnamed' for name in offered.values())}. {remedy}"
        )
    return chosen
