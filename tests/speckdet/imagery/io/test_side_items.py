import numpy as np
import pytest

from speckdet.imagery.io.opening import open_scene
from support import as_user, drawn
from support.datasets import write, write_raster


def download(folder, names):
    for name in names:
        write_raster(folder / name, np.full((20, 20, 1), 900, np.uint16), transform=drawn.METRE)


@pytest.mark.parametrize("names", [["B04.tif", "B08.tif"], ["scene.tif"]])
@pytest.mark.parametrize("prefix", ["./", "https://example.invalid/tiles/"])
def test_an_item_dates_the_files_beside_it(tmp_path, names, prefix):
    download(tmp_path, names)
    assets = {name: {"href": prefix + name} for name in [*names, "not_downloaded.tif"]}
    as_user.stac_item(tmp_path / "S2A_30UXB.json", assets)
    write(tmp_path / "labels.json", "[1, 2")
    scene = open_scene(tmp_path)
    assert (scene.date, scene.time.hour) == ("2023-06-10", 10)
    assert scene.read().pixels.shape == (20, 20, len(names))
    assert tmp_path / "S2A_30UXB.json" in scene.sources()
    assert not any(isinstance(source, str) for source in scene.sources())


def test_an_item_of_other_files_dates_nothing(tmp_path):
    download(tmp_path, ["scene.tif"])
    as_user.stac_item(tmp_path / "item.json", {"data": {"href": "june/scene.tif"}})
    assert open_scene(tmp_path).date is None


def test_items_that_disagree_date_nothing(tmp_path):
    download(tmp_path, ["scene.tif"])
    for year in (2023, 2024):
        properties = {"datetime": f"{year}-06-10T10:00:00Z"}
        as_user.stac_item(tmp_path / f"{year}.json", {"data": {"href": "scene.tif"}}, properties)
    assert open_scene(tmp_path).date is None
