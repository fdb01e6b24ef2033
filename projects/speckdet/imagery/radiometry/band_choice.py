"""Which of a scene's bands a model reads."""

from speckdet.errors import SpeckDetError
from speckdet.imagery.radiometry.bands import SENTINEL2, band_name, common_names, match_bands
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Scene
from speckdet.words import counted


def scene_band_names(
    scene: Scene, options: ReadOptions, sensor: str | None
) -> dict[int, str | None]:
    """By number, in the order of `scene.bands`. Numbers are `sensor`'s, unless it has its own."""
    numbers = scene.bands
    names = [scene.band(number).name for number in scene.bands]
    if options.band_names:
        if len(options.band_names) not in (len(numbers), scene.count):
            raise SpeckDetError(
                f"{scene.name} has {counted(len(numbers), 'band')}, but --band-names lists "
                f"{len(options.band_names)}. Name each, in the file's order."
            )
        numbers = (
            sorted(numbers)
            if len(options.band_names) == len(numbers)
            else [*range(1, scene.count + 1)]
        )
        names = [band_name(text) or text.strip().lower() for text in options.band_names]
    return dict(zip(numbers, common_names(names, scene.sensor or sensor)))


def choose_bands(scene: Scene, scaling: Scaling, options: ReadOptions) -> list[int | None]:
    """By name where both have names, else by position. None is an optional band that it lacks."""
    found = len(scene.bands)
    needed = scaling.bands_used
    example = f"--bands {','.join(str(band + 1) for band in range(needed))}"
    if options.bands:
        if (
            len(options.bands) != needed
            or not 1 <= min(options.bands) <= max(options.bands) <= scene.count
        ):
            raise SpeckDetError(
                f"{scene.name}: bands {list(options.bands)} don't fit. Name {needed} of its "
                f"{scene.count}, numbered from 1, as in {example}."
            )
        return list(options.bands)
    # Grey and colour photos stand in for each other.
    photos = scaling.low is None and {found, needed} == {1, 3}
    if model_names := scaling.band_names:
        # The colours have the same numbers on Sentinel-2 and on today's Landsat.
        offered = scene_band_names(scene, options, scaling.sensor or SENTINEL2)
        if not scaling.sensor:
            model_names = common_names(model_names, scene.sensor or SENTINEL2)
        if any(offered.values()) and not (photos and found == 1):
            return _by_name(scene, scaling, model_names, offered, example)
    if found == scaling.source_bands:
        return list(scaling.bands or scene.bands)
    if photos and (not scaling.bands or found == 1):
        return list(scene.bands)
    if found == needed - len(optional := scaling.optional_channels):
        numbers = iter(scene.bands)
        return [None if place in optional else next(numbers) for place in range(needed)]
    order = f" ({', '.join(name or '?' for name in model_names)})" if model_names else ""
    remedy = (
        f"Pass the {needed} to use, in the model's order{order}, as in {example}."
        if scene.count >= needed
        else f"It needs {needed}{order}. Use imagery like its training data, or train on this kind."
    )
    if found == 1 and model_names:
        remedy += " If each band is a file, name those for their bands, as NAME_red or NAME_B04."
    if scene.height < found:
        remedy = "If it has its bands first, pass `array.transpose(1, 2, 0)`."
    raise SpeckDetError(
        f"{scene.name} has {counted(found, 'band')}, but the model was trained on images with "
        f"{scaling.source_bands}. {remedy}"
    )


def _by_name(
    scene: Scene,
    scaling: Scaling,
    model_names: list[str | None],
    offered: dict[int, str | None],
    example: str,
) -> list[int | None]:
    chosen = match_bands(model_names, offered)
    if scaling.bands and len(offered) == scaling.source_bands:
        # A band that had no name in training is where it was then.
        chosen = [
            matched if name else trained
            for matched, name, trained in zip(chosen, model_names, scaling.bands)
        ]
    if twice := [name for name in model_names if name and list(offered.values()).count(name) > 1]:
        numbers = [str(number) for number, name in offered.items() if name == twice[0]]
        raise SpeckDetError(
            f"{scene.name} has {twice[0]} more than once, as bands {' and '.join(numbers)}. Pick "
            f"the bands to read, in the order {', '.join(name or '?' for name in model_names)}, as "
            f"in {example}."
        )
    missing = [
        name or f"number {place + 1}"
        for place, (name, number) in enumerate(zip(model_names, chosen))
        if number is None and place not in scaling.optional_channels
    ]
    if missing:
        remedy = (
            f"If it is there, name the file's bands with --band-names, or pick them as in "
            f"{example}."
            if scene.count >= len(model_names)
            else "Use imagery that has it, or train a model on this kind."
        )
        raise SpeckDetError(
            f"{scene.name} lacks {', '.join(missing)}, which the model needs. It has "
            f"{counted(len(offered), 'band')}: "
            f"{', '.join(name or 'unnamed' for name in offered.values())}. {remedy}"
        )
    return chosen
