from datetime import UTC, datetime
from pathlib import Path

import pytest

from speckdet.imagery.geo.dates import dates_in_names, time_in


@pytest.mark.parametrize(
    ("names", "dates"),
    [
        (["S2A_MSIL2A_20220413T150759_N0400_20220414T082126.tif"], ["2022-04-13"]),
        (["a_2023_6_1.tif", "x/b_2023-07.tif"], ["2023-06-01", "2023-07"]),
        (["a_10-06-2023.tif", "b_10Jun2023.tif", "s_230610.tif"], ["2023-06-10"] * 3),
        (["p/2023-06-10/rgb/a.tif", "p/2024/rgb/a.tif"], ["2023-06-10", "2024"]),
        (["2020/p/a.tif", "2020/p/more/b_2024.tif"], [None, "2024"]),
        (["city_2020_41.tif", "19/154370/197104.tif", "a_20231340.tif"], ["2020", None, None]),
    ],
)
def test_the_date_in_a_name(names, dates):
    assert dates_in_names(list(map(Path, names))) == dates


@pytest.mark.parametrize("name", ["a_20230610T0905", "DJI_20230610090500_1", "2023-06-10 09-05"])
def test_the_time_in_a_name(name):
    assert time_in(name) == datetime(2023, 6, 10, 9, 5, tzinfo=UTC)
    assert time_in("a_2023-06-10") is None
