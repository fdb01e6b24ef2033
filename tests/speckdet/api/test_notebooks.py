"""rioxarray's arrays and GeoPandas' tables. Neither is a dependency, so the tests of the real ones
are skipped without them.
"""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.warp import transform_geom

import speckdet
from support import as_user
from support.models import spot_detector, spots

IMAGE = spots([(10, 12, 20, 18), (50, 60, 58, 70), (70, 10, 76, 20)], 90, 80)


class Table:
    def __init__(self, features, crs):
        self.__geo_interface__ = {"type": "FeatureCollection", "features": features}
        self.crs = crs

    def __bool__(self):
        raise ValueError("The truth value of a table is ambiguous.")


class DataArray:
    def __init__(self, path):
        with rasterio.open(path) as file:
            self._values = file.read()
            transform = file.transform
            self.rio = SimpleNamespace(
                crs=file.crs, nodata=None, transform=lambda recalc: transform
            )
        self.dims = ("band", "y", "x")
        self.ndim = 3
        self.coords = {"band": np.arange(1, 4)}
        self.attrs = {}

    def __array__(self, dtype=None, copy=None):
        return self._values


@pytest.fixture
def scene(tmp_path):
    return as_user.geotiff(tmp_path / "scene.tif", IMAGE)


@pytest.fixture
def aoi(tmp_path):
    return as_user.areas(tmp_path / "aoi.geojson", west=(0, 0, 65, 80), east=(65, 0, 90, 80))


def zones(image, aoi, folder):
    result = speckdet.predict(spot_detector(), image, folder, aoi=aoi, skip_existing=True)
    return {row["name"]: row["total"] for row in result.zones}


def test_an_array_keeps_its_place_and_a_table_is_an_area(scene, aoi, tmp_path):
    array = DataArray(scene)
    assert spot_detector()(array).__geo_interface__ == spot_detector()(scene).__geo_interface__
    features = json.loads(aoi.read_text())["features"]
    assert zones(array, Table(features, as_user.CRS), tmp_path) == {"west": 2, "east": 1}
    array._values[:, :40] = 20
    assert zones(array, Table(features, as_user.CRS), tmp_path) == {"west": 1, "east": 0}
    outline = transform_geom(as_user.CRS, "EPSG:4326", features[0]["geometry"])
    assert zones(scene, shapely.geometry.shape(outline), tmp_path) == {"area 1": 2}


def test_an_area_that_is_unclear_is_refused(scene, aoi, tmp_path):
    features = json.loads(aoi.read_text())["features"]
    for table, cause in [
        (Table(features, None), "no CRS"),
        (Table([], as_user.CRS), "no polygon"),
        (shapely.geometry.shape(features[0]["geometry"]), "not in longitude and latitude"),
        ([1, 2, 3, 4], "no polygons to read"),
    ]:
        with pytest.raises(speckdet.SpeckDetError, match=f"aoi.*{cause}"):
            zones(scene, table, tmp_path)


def test_real_rioxarray(scene, airplanes, tmp_path):
    rioxarray = pytest.importorskip("rioxarray")
    array = rioxarray.open_rasterio(scene)

    def places(image, detector=None):
        features = (detector or spot_detector())(image).__geo_interface__["features"]
        return np.sort(shapely.bounds([shapely.geometry.shape(f["geometry"]) for f in features]), 0)

    for image in (
        array,
        array.transpose("x", "band", "y").expand_dims("time"),
        array[:, 4::2, 6::2],
        array.sortby("y"),
        array.rename(x="east", y="north").rio.set_spatial_dims("east", "north"),
    ):
        np.testing.assert_allclose(places(image), places(scene), rtol=0, atol=1e-5)
    with pytest.raises(speckdet.SpeckDetError, match="several images"):
        places(array.expand_dims(time=2))
    pixels = as_user.apron(as_user.grid(160), 160)
    pixels[:, 120:] = 0
    apron = as_user.geotiff(tmp_path / "apron.tif", pixels, nodata=0)
    for masked in (False, True):
        found = places(rioxarray.open_rasterio(apron, masked=masked), airplanes)
        np.testing.assert_allclose(found, places(apron, airplanes), rtol=0, atol=1e-5)


def test_real_geopandas(scene, aoi, tmp_path):
    table = pytest.importorskip("geopandas").read_file(aoi)
    for each in (table, table.to_crs(4326), table.to_crs(3857).rename(columns={"name": "ZONE"})):
        assert zones(scene, each, tmp_path) == {"west": 2, "east": 1}
    assert list(zones(scene, table.geometry, tmp_path).values()) == [2, 1]
