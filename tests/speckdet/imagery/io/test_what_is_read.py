"""A scene lists the files and URLs that it reads, and keeps the moment that they state."""

from datetime import UTC, datetime

import pytest
import rasterio.shutil

from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.side_files import _sources_behind
from support import as_user
from support.datasets import noise, write, write_image, write_raster


def test_side_files_are_listed_before_they_appear(tmp_path):
    sources = open_scene(write_image(tmp_path / "a.png")).sources()
    names = {"a.png", "a.pgw", "a.PGW", "a.wld", "a.prj", "a.png.aux.xml", "a.png.msk"}
    assert {tmp_path / name for name in names} <= set(sources)


def test_the_tiles_behind_a_vrt_are_listed(tmp_path):
    tile = write_raster(tmp_path / "a.tif", noise(0))
    rasterio.shutil.copy(tile, tmp_path / "inner.vrt", driver="VRT")
    inner = (tmp_path / "inner.vrt").read_text()
    outer = write(tmp_path / "outer.vrt", inner.replace("a.tif", "inner.vrt"))
    assert {outer, tmp_path / "inner.vrt", tile} <= set(open_scene(outer).sources())


def test_a_tile_in_a_clouds_store_is_not_taken_for_a_missing_file():
    assert _sources_behind("/vsis3/bucket/a.tif", set()) == ["/vsis3/bucket/a.tif"]


def test_an_item_lists_the_assets_of_the_bands_that_are_read(server, tmp_path):
    write_raster(server.folder / "red.tif", noise(0, bands=1))
    green = write_raster(tmp_path / "green.tif", noise(1, bands=1))
    url = f"{server.url}/red.tif?key=1"
    assets = {"red": {"href": url}, "green": {"href": "green.tif"}, "nir": {"href": "absent.tif"}}
    item = as_user.stac_item(tmp_path / "item.json", assets)
    sources = open_scene(item).sources([1, 2])
    assert {item, url, green} <= set(sources) and tmp_path / "absent.tif" not in sources


def test_band_files_list_the_metadata_that_may_appear(tmp_path):
    files = [write_raster(tmp_path / f"a_B0{n}.tif", noise(n, bands=1)) for n in (2, 3)]
    assert {*files, tmp_path / "MTD_MSIL2A.xml"} <= set(open_scene(tmp_path).sources())


@pytest.mark.parametrize("fields", [{}, {"bands": as_user.stac_bands("red green blue")}])
def test_an_item_keeps_its_moment(fields, tmp_path):
    write_raster(tmp_path / "a.tif", noise(0))
    scene = open_scene(as_user.stac_item(tmp_path / "a.json", {"a": {"href": "a.tif", **fields}}))
    assert (scene.date, scene.time) == ("2023-06-10", datetime(2023, 6, 10, 10, tzinfo=UTC))
