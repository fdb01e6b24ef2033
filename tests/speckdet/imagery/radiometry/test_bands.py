import numpy as np
import pytest
import rasterio
import rasterio.shutil

from speckdet import SpeckDetError
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.bands import band_name
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Window
from speckdet.imagery.view import InputSpec, view_of
from support import drawn
from support.datasets import noise, write, write_image, write_raster
from support.models import fitted, quick_config

COLOURS = ["red", "green", "blue", "nir"]
MODEL = Scaling(4, None, [0.0] * 4, [255.0] * 4, COLOURS, sensor="sentinel-2")


def chosen(path, scaling=MODEL, **stated):
    return view_of(open_scene(path), InputSpec(scaling), ReadOptions(value_scale=1, **stated)).bands


def described(path, names, dtype="uint16"):
    return write_raster(
        path, noise(0, bands=len(names)).astype(dtype), stating={"descriptions": names}
    )


def test_bands_named_blue_first(ships, tmp_path):
    plain = write_raster(tmp_path / "a.tif", drawn.sea(), transform=drawn.SEA)
    names = {"descriptions": ("blue", "green", "red", "nir")}
    turned = write_raster(
        tmp_path / "b.tif", drawn.sea()[..., [2, 1, 0, 3]], transform=drawn.SEA, stating=names
    )
    expected = ships(plain, value_scale=1)
    assert len(expected) > 10
    np.testing.assert_equal(vars(ships(turned, value_scale=1)), vars(expected))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Red", "red"),
        ("Near Infrared", "nir"),
        ("near-infrared (NIR)", "nir"),
        ("Red Edge", "rededge"),
        ("SR_B4", "B4"),
        ("B8A, central wavelength 865 nm", "B8A"),
        ("B04 - blue", "blue"),
        ("Band 4", None),
        ("Shortwave infrared", None),
        ("VV", "vv"),
        ("Rouge", "red"),
        ("ratio", None),
        ("Infra-red", "nir"),
        ("green_i", "green_i"),
    ],
)
def test_what_a_description_names(text, name):
    assert band_name(text) == name


@pytest.mark.parametrize(
    ("file", "names", "expected"),
    [
        ("a.tif", ["B1", "B2", "B3", "B4", "B5", "B8", "B8A"], [4, 3, 2, 6]),
        ("LC08_L2SP.tif", ["SR_B2", "SR_B3", "SR_B4", "SR_B5", "SR_B8"], [3, 2, 1, 4]),
        ("LE07_L2SP.tif", ["SR_B1", "SR_B2", "SR_B3", "SR_B4", "SR_B5"], [3, 2, 1, 4]),
        ("a.tif", ["blue", "green", "red", ""], [3, 2, 1, 4]),
        ("a.tif", ["b1", "b2", "b3", "b4"], [1, 2, 3, 4]),
    ],
)
def test_bands_are_picked_among_any_others(file, names, expected, tmp_path):
    assert chosen(described(tmp_path / file, names)) == expected


def test_bands_by_wavelength(tmp_path):
    with rasterio.open(described(tmp_path / "a.tif", [""] * 6), "r+") as file:
        for band, nanometres in enumerate([480, 555, 630, 660, 720, 840], start=1):
            file.update_tags(band, wavelength=nanometres)
    assert chosen(tmp_path / "a.tif") == [4, 2, 1, 6]


def test_a_missing_band_is_named_unless_the_model_can_do_without(tmp_path):
    path = described(tmp_path / "a.tif", ["blue", "green", "red", "swir1"])
    with pytest.raises(SpeckDetError, match=r"a.tif lacks nir, which the model needs"):
        chosen(path)
    assert chosen(path, band_names=["B02", "B03", "B04", "B08"]) == [3, 2, 1, 4]
    tolerant = Scaling(4, band_names=COLOURS, optional_bands=["nir"])
    view = view_of(open_scene(noise(0)), InputSpec(tolerant), ReadOptions())
    np.testing.assert_array_equal(
        view.read(Window(0, 0, 64, 48)).pixels, np.dstack([noise(0), np.full((48, 64), 114)])
    )


def test_descriptions_outrank_the_colour_tags_that_gdal_adds(tmp_path):
    photo = Scaling(band_names=COLOURS[:3])
    assert chosen(described(tmp_path / "a.tif", ["blue", "green", "red"], "uint8"), photo) == [
        3,
        2,
        1,
    ]
    assert chosen(write_image(tmp_path / "grey.png", noise(0)[..., 0]), photo) == [1]
    with pytest.raises(SpeckDetError, match="blue"):
        chosen(described(tmp_path / "b.tif", ["nir", "red", "green"], "uint8"), photo)


def test_a_set_whose_files_differ_in_order_and_offset_trains_as_one(tmp_path):
    numbers = (drawn.harbour(0) * 10_000).round().astype(np.uint16)
    for name, order, offset in (("a", [0, 1, 2, 3], 0), ("b", [2, 1, 0, 3], 1000)):
        tags = {
            "descriptions": [COLOURS[i] for i in order],
            "scales": [1e-4] * 4,
            "offsets": [-offset / 1e4] * 4,
        }
        write_raster(tmp_path / f"{name}.tif", numbers[..., order] + offset, stating=tags)
        write(tmp_path / f"{name}.txt", "0 0.1 0.1 0.05 0.05")
    plan = fitted(
        quick_config(
            "specknet/base", tmp_path, "unused", "data.val_split=None", "data.optional_bands=[nir]"
        )
    )
    assert (plan.info.scaling.band_names, plan.info.scaling.unit) == (COLOURS, "reflectance")
    first, second = (plan.crops.images.read(row, Window(0, 0, 480, 320)) for row in (0, 1))
    np.testing.assert_allclose(first, second, atol=1e-3)
    without = [(plan.crops(place).pixels[..., 3] == 114).all() for place in range(60)]
    assert 5 < sum(without) < 30
