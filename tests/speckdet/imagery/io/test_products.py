import shutil

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from speckdet import SpeckDetError
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.scene import Window
from support import as_user, drawn
from support.datasets import features, noise, write, write_image, write_raster
from support.models import fitted, quick_config

BANDS = ["B04", "B03", "B02", "B08"]
STEM = "T33SWA_20230610T095031"


def write_bands(folder, numbers, name=STEM + "_{}_10m.tif", transform=drawn.SEA, **options):
    return [
        write_raster(
            folder / name.format(band), numbers[..., [index]], transform=transform, **options
        )
        for index, band in enumerate(BANDS)
    ]


def write_safe(folder, numbers, transform=drawn.SEA, **place):
    offsets = "".join(
        f'<BOA_ADD_OFFSET band_id="{band}">-1000</BOA_ADD_OFFSET>' for band in range(13)
    )
    write(
        folder / "MTD_MSIL2A.xml",
        f"<a><BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>{offsets}</a>",
    )
    images, lossless = (
        folder / "GRANULE/L2A/IMG_DATA",
        {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True},
    )
    write_bands(images / "R10m", numbers, STEM + "_{}_10m.jp2", transform, **lossless, **place)
    write_bands(
        images / "R20m",
        numbers[::2, ::2] * 0,
        STEM + "_{}_20m.tif",
        transform @ Affine.scale(2),
        **place,
    )
    write_raster(images / f"R10m/{STEM}_TCI_10m.tif", noise(0), transform=transform, **place)
    return folder


def write_item(folder, numbers, version="1.0", **place):
    assets = {}
    for band, path in zip(BANDS, write_bands(folder / "data", numbers, "{}.tif", **place)):
        old = {"eo:bands": [{"name": band}], "raster:bands": [{"scale": 1e-4, "offset": -0.1}]}
        new = {"bands": [{"name": band}], "raster:scale": 1e-4, "raster:offset": -0.1}
        assets[band.lower()] = {"href": f"./data/{path.name}", **(old if version == "1.0" else new)}
    assets["scl"] = {"href": "./not-downloaded.tif"}
    item = {
        "type": "Feature",
        "properties": {"platform": "sentinel-2b"},
        "assets": dict(sorted(assets.items())),
    }
    return write(folder / "item.json", item)


def zipped(folder):
    return shutil.make_archive(str(folder), "zip", folder.parent, folder.name)


def esa(reflectance):
    return (reflectance * 10_000 + 1000).round().astype(np.uint16)


def test_one_file_per_band(cli, ships, tmp_path):
    expected = len(ships(drawn.sea(), value_scale=1, zoom=1))
    write_bands(
        tmp_path / "bands", esa(drawn.sea() / 65535), stating={"scales": [1e-4], "offsets": [-0.1]}
    )
    write_raster(tmp_path / f"bands/{STEM}_SCL_20m.tif", noise(0, bands=1))
    for inputs in ([tmp_path / "bands"], sorted(tmp_path.glob("bands/*B0*"))):
        (image,) = cli(
            "predict", "sentinel2-ships", *inputs, "--output", tmp_path / "out", "--json"
        ).json["images"]
        assert (image["counts"], image["files"][0]) == ({"ship": expected}, f"{STEM}.geojson")


@pytest.mark.parametrize(
    "deliver",
    [
        lambda folder, numbers: write_safe(folder / "S2A_MSIL2A.SAFE", numbers),
        lambda folder, numbers: (
            write_safe(folder / "S2A_MSIL2A.SAFE", numbers) / "GRANULE/L2A/IMG_DATA/R10m"
        ),
        lambda folder, numbers: zipped(write_safe(folder / "S2A_MSIL2A.SAFE", numbers)),
        lambda folder, numbers: write_item(folder, numbers),
        lambda folder, numbers: write_item(folder, numbers, "1.1"),
    ],
    ids=["safe", "a folder in it", "zip", "stac 1.0", "stac 1.1"],
)
def test_a_product_of_sea_alone_is_read_by_its_metadata(deliver, ships, tmp_path):
    numbers = esa(drawn.sea() / 65535)
    expected = ships(numbers, value_offset=-1000, value_scale=6.5535)
    np.testing.assert_equal(vars(ships(deliver(tmp_path, numbers))), vars(expected))


@pytest.mark.parametrize("seed", range(3))
def test_a_scene_gives_the_same_ships_however_it_is_saved(seed, ships, tmp_path):
    scene, rng = drawn.harbour(seed, cloud=seed > 0), np.random.default_rng(seed)
    order = rng.permutation(4)
    names = {"descriptions": [BANDS[i] for i in order]}
    ways = [
        write_raster(tmp_path / "a.tif", scene.astype(np.float32), transform=drawn.SEA),
        write_raster(
            tmp_path / "b.tif", esa(scene)[..., order], transform=drawn.SEA, stating=names
        ),
        write_bands(tmp_path / "c", esa(scene) - 1000)[0].parent,
        write_safe(tmp_path / "d.SAFE", esa(scene)),
        write_item(tmp_path / "e", esa(scene)),
    ]
    expected = ships((scene * 65535).clip(0, 65535).astype(np.uint16), resolution=8.7)
    assert (expected.centres[:, 0] < 320).sum() > 10
    for way in ways:
        assert abs((ships(way).overlaps(expected)[2] > 0.8).sum() - len(expected)) <= 1


def test_a_coarser_band_is_read_on_the_finest_grid(tmp_path):
    write_bands(tmp_path, esa(drawn.harbour(0)))
    coarse = noise(0, 240, 160, 1).astype(np.uint16)
    write_raster(tmp_path / f"{STEM}_B11_20m.tif", coarse, transform=drawn.SEA @ Affine.scale(2))
    window = Window(3, 8, 41, 20)
    np.testing.assert_array_equal(
        open_scene(tmp_path).read(window, [5]).pixels,
        coarse.repeat(2, 0).repeat(2, 1)[window.slices],
    )


def test_names_that_only_look_like_bands(cli, tmp_path):
    for number, name in enumerate(["sheet_B1", "sheet_B2"]):
        write_raster(
            tmp_path / f"in/{name}.tif",
            noise(0, bands=1),
            transform=drawn.METRE @ Affine.translation(64 * number, 0),
        )
    for name in ("car_red", "car_blue"):
        write_image(tmp_path / f"in/{name}.png")
    assert (
        len(
            cli(
                "predict", "airplanes", tmp_path / "in", "--output", tmp_path / "out", "--json"
            ).json["images"]
        )
        == 4
    )


def test_a_product_is_trained_on(tmp_path):
    write_safe(tmp_path / "S2A_MSIL2A.SAFE", esa(drawn.harbour(0)))
    write(
        tmp_path / "ships.geojson",
        features([{"class": "ship"}], [(500300, 3999600, 500400, 3999700)]),
    )
    scaling = fitted(quick_config("specknet/base", tmp_path, "")).info.scaling
    assert (scaling.band_names, scaling.unit) == (["red", "green", "blue", "nir"], "reflectance")


def test_rasters_of_other_kinds_in_a_folder(cli, tmp_path):
    path = write_raster(tmp_path / "in/a.tif", drawn.apron(), transform=drawn.METRE)
    for name, driver in (("b.img", "HFA"), ("c.ntf", "NITF"), ("d.vrt", "VRT")):
        rasterio.shutil.copy(path, path.with_name(name), driver=driver)
    result = cli("predict", "airplanes", path.parent, "--output", tmp_path / "out", "--json")
    assert [image["counts"] for image in result.json["images"]] == [
        {"airplane": as_user.count(path)}
    ] * 3
    assert "1 raster passed over, such as d.vrt" in result.err


@pytest.mark.parametrize("mode", ["P", "L", "LA", "RGB", "RGBA", "CMYK", "1"])
@pytest.mark.parametrize("loaded", [False, True])
def test_palette_image_from_pillow(mode, loaded, airplanes, tmp_path):
    image, path = (
        Image.fromarray(drawn.apron()),
        tmp_path / ("a.tif" if mode == "CMYK" else "a.png"),
    )
    (
        image.quantize(256)
        if mode == "P"
        else image.point(lambda v: 255 * (v > 200)).convert("1")
        if mode == "1"
        else image.convert(mode)
    ).save(path)
    with Image.open(path) as opened:
        found = airplanes(
            opened.copy() if loaded else opened, threshold=0.05 if mode == "1" else None
        )
    np.testing.assert_equal(
        vars(found), vars(airplanes(path, threshold=0.05 if mode == "1" else None))
    )
    assert len(found) == as_user.count(drawn.apron()) or mode == "1"


def test_an_open_rasterio_data_set_stays_open(airplanes, tmp_path):
    large = cv2.resize(drawn.apron(), None, fx=3, fy=3)
    path = write_raster(tmp_path / "a.tif", large, transform=drawn.METRE @ Affine.scale(1 / 3))
    with rasterio.open(path) as file:
        np.testing.assert_equal(vars(airplanes(file)), vars(airplanes(path)))
        assert not file.closed
    with pytest.raises(SpeckDetError, match="is closed"):
        airplanes(file)


@pytest.mark.parametrize(
    "name", ["red_sea_{}.tif", "LC08_SR_{}.tif", "{}.tif", "2023_{}_(Raw).tif"]
)
def test_band_files_under_any_name(name, tmp_path):
    write_bands(tmp_path, esa(drawn.harbour(0)), name)
    assert open_scene(tmp_path).count == 4


def test_algiers_gives_the_same_ships_however_it_is_saved(ships, real_data, tmp_path):
    with rasterio.open(path := real_data("sentinel2-ships") / "images/val/algiers.tif") as file:
        scene, place = (
            file.read().transpose(1, 2, 0) / 65535,
            {"crs": file.crs, "transform": file.transform},
        )
        with WarpedVRT(file, crs="EPSG:4326", resampling=Resampling.lanczos) as degrees:
            rasterio.shutil.copy(degrees, tmp_path / "degrees.tif")
    cloudy, expected = scene.copy(), ships(path)
    free = next(
        x
        for x in range(0, 999, 20)
        if not len(expected.centred_in(shapely.box(x - 30, 0, x + 130, 130)))
    )
    cloudy[:100, free : free + 100] = 0.9
    blue_first = {"descriptions": ["blue", "green", "red", "nir"]}
    real = next(real_data("sentinel2-metadata").glob("*L2A*.SAFE"))
    safe = write_safe(tmp_path / real.name, esa(scene), **place)
    shutil.copy(real / "MTD_MSIL2A.xml", safe)
    ways = [
        write_raster(
            tmp_path / "a.tif", esa(scene)[..., [2, 1, 0, 3]], stating=blue_first, **place
        ),
        write_raster(tmp_path / "floats.tif", scene.astype(np.float32), **place),
        write_raster(tmp_path / "plain.tif", esa(scene) - 1000, **place),
        write_raster(tmp_path / "offset.tif", esa(scene), **place),
        write_raster(tmp_path / "cloud.tif", esa(cloudy), **place),
        tmp_path / "degrees.tif",
        write_bands(tmp_path / "bands", esa(scene), **place)[0].parent,
        safe,
        write_item(tmp_path / "item", esa(scene), **place),
    ]
    counts = [len(ships(way)) for way in ways]
    assert len(expected) > 20 and counts == pytest.approx([len(expected)] * len(ways), abs=2)
