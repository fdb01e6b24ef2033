"""Tables whose numbers may be percentages of the image, and not pixels."""

from collections.abc import Sequence

import numpy as np

from speckdet.data.dataset import Sample
from speckdet.data.formats.label_file import LabelFile

#: Percentages stay under this, even where a box overhangs its image.
_MOST = 105
#: How unlikely it has to be that pixels all lie in one corner. They seldom have long decimals.
_CHANCE, _CHANCE_WITH_DECIMALS = 1e-10, 0.2


def doubt_about_unit(files: Sequence[LabelFile], samples: Sequence[Sample]) -> str | None:
    """What to ask, if all shapes crowd into the first 100 px of larger images."""
    labelled = [sample for sample in samples if len(sample.truth)]
    if not (labelled and any(file.unit_is_unstated for file in files)):
        return None
    numbers = np.vstack([sample.truth.boxes for sample in labelled])
    if numbers.max() > _MOST:
        return None
    chance = 1.0
    for sample in labelled:
        share = min(_MOST / sample.scene.width, 1) * min(_MOST / sample.scene.height, 1)
        chance *= share ** len(sample.truth)
    has_long_decimals = (abs(numbers - numbers.round(2)) > 1e-4).any()
    if chance > (_CHANCE_WITH_DECIMALS if has_long_decimals else _CHANCE):
        return None
    return (
        "its numbers end at about 100, but the images are larger, so they may be percentages. If "
        "they are, convert them to pixels. If they are pixels, say so in the headers, as `x (px)`."
    )
