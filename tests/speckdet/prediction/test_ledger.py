"""Results that are kept from an earlier run, and a folder that is in use."""

import errno
import json
import os
import shutil
from unittest.mock import Mock

import pytest
import rasterio

import speckdet
from speckdet.own_files import locked
from support import as_user
from support.models import spot_detector, spots

TWO = spots([(5, 5, 15, 15), (30, 30, 40, 40)], 64, 64)
ONE = spots([(5, 5, 15, 15)], 64, 64)


def run(source, folder):
    """Whether it was skipped, and its count."""
    result = speckdet.predict(spot_detector(), source, folder / "out", skip_existing=True)
    return result.images[0]["skipped"], result.counts["spot"]


@pytest.mark.parametrize("mode", ["tagged", "dated", "bare"])
def test_a_url_is_skipped_only_while_its_server_says_that_it_is_unchanged(mode, server, tmp_path):
    os.utime(as_user.geotiff(server.folder / "scene.tif", TWO), (1e9, 1e9))
    url = f"{server.url}/{mode}/scene.tif"
    assert [run(url, tmp_path), run(url, tmp_path)] == [(False, 2), (mode != "bare", 2)]
    as_user.geotiff(server.folder / "scene.tif", ONE)
    assert run(url, tmp_path) == (False, 1)


def test_another_query_is_another_input_and_is_kept_secret(server, tmp_path):
    as_user.geotiff(server.folder / "scene.tif", TWO)
    for query in ("id=secret1", "id=secret2"):
        assert run(f"{server.url}/tagged/scene.tif?{query}", tmp_path) == (False, 2)
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert sum(path.suffix == ".geojson" for path in files) == 2
    assert not any(b"secret" in path.read_bytes() for path in files)


def test_an_items_asset_is_replaced_by_one_of_the_same_size_and_date(tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", TWO)
    other = as_user.geotiff(tmp_path / "other.tif", ONE)
    shutil.copystat(scene, other)
    item = as_user.stac_item(tmp_path / "item.json", {"image": {"href": "scene.tif"}})
    assert [run(item, tmp_path), run(item, tmp_path)] == [(False, 2), (True, 2)]
    shutil.copy2(other, scene)
    assert run(item, tmp_path) == (False, 1)


def test_a_new_side_file_puts_the_result_on_a_map(tmp_path):
    image = as_user.picture(tmp_path / "in/scene.png", TWO)
    as_user.text(image.with_suffix(".pgw"), f"1.2\n0\n0\n-1.2\n{as_user.EAST}\n{as_user.NORTH}\n")
    run(image, tmp_path)
    as_user.text(image.with_suffix(".prj"), rasterio.CRS.from_string(as_user.CRS).to_wkt())
    assert run(image, tmp_path) == (False, 2)
    assert [path.name for path in tmp_path.glob("out/*json")] == ["scene.geojson"]


def test_a_folder_is_locked_for_as_long_as_a_run_lasts(tmp_path):
    scene = as_user.geotiff(tmp_path / "scene.tif", TWO)
    detector = spot_detector()
    network = detector.network
    refusals = []

    def intrude(tile, find=network._find):
        with pytest.raises(speckdet.SpeckDetError, match="in use by another run") as refusal:
            run(as_user.geotiff(tmp_path / "south/scene.tif", ONE), tmp_path)
        refusals.append(str(refusal.value))
        return find(tile)

    network._find = intrude
    speckdet.predict(detector, scene, tmp_path / "out")
    assert str(tmp_path / "out") in refusals[0]
    with locked(tmp_path / "out"):
        assert [path.name for path in tmp_path.glob("out/*json")] == ["scene.geojson"]


def test_a_password_goes_to_the_server_and_nowhere_else(server, tmp_path):
    as_user.geotiff(server.folder / "scene.tif", TWO)
    url = f"{server.url}/tagged/scene.tif".replace("://", "://me:secret@")
    assert [run(url, tmp_path), run(url, tmp_path)] == [(False, 2), (True, 2)]
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"secret" in path.read_bytes() for path in files)


def test_another_array_replaces_no_result(tmp_path):
    for pixels in (TWO, ONE, TWO.copy()):
        run(pixels, tmp_path)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("out/*.json")]
    assert sorted(result["counts"]["spot"] for result in results) == [1, 2]


@pytest.mark.parametrize("error", [OSError(errno.ENOLCK, "No locks"), NotImplementedError()])
def test_a_drive_without_locks_is_still_written_to(error, tmp_path, monkeypatch):
    monkeypatch.setattr("filelock.FileLock.acquire", Mock(side_effect=error))
    assert run(TWO, tmp_path) == (False, 2)
