import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp

from speckdet.data.opening import open_dataset
from speckdet.errors import SpeckDetError
from speckdet.fitting.statistics import learn_input_spec
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Window
from support import datasets as sets
from support.datasets import noise, write, write_image, write_raster


def read(path, window=None):
    with open_scene(path) as raster:
        return raster.read(window)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_red_comes_first(suffix, tmp_path):
    np.testing.assert_array_equal(read(write_image(tmp_path / f"a{suffix}")).pixels, noise("a"))


def test_bands_tagged_blue_first_are_turned_round(tmp_path):
    with rasterio.open(write_raster(tmp_path / "a.tif", noise(0)[..., ::-1]), "r+") as file:
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red]
    np.testing.assert_array_equal(read(tmp_path / "a.tif").pixels, noise(0))


def test_a_palette_becomes_its_colours(tmp_path):
    image = Image.fromarray(noise(0)).quantize(16)
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path / "a.png").pixels, image.convert("RGB"))


def test_alpha_is_a_mask_and_near_infrared_is_a_band(tmp_path):
    pixels = noise(0, bands=4)
    patch = read(write_raster(tmp_path / "nir.tif", pixels, photometric="RGB", alpha="YES"))
    assert (patch.pixels.shape[2], patch.valid) == (4, None)
    pixels[..., 3] = 255 * (np.arange(64) >= 10)
    for path in (
        write_raster(tmp_path / "rgba.tif", pixels, photometric="RGB", alpha="YES"),
        write_image(tmp_path / "a.png", pixels),
    ):
        patch = read(path)
        assert patch.pixels.shape[2] == 3
        np.testing.assert_array_equal(patch.valid, pixels[..., 3] > 0)


def photo(path, orientation, pixels=None):
    exif = Image.Exif()
    exif[0x0112] = orientation
    lossy = {} if path.suffix == ".tif" else {"subsampling": 0, "quality": 95}
    return write_image(path, pixels, exif=exif, **lossy)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".png", ".tif"])
def test_exif_rotation_is_applied(orientation, suffix, tmp_path):
    with Image.open(photo(tmp_path / f"a{suffix}", orientation)) as image:
        upright = np.asarray(ImageOps.exif_transpose(image), int)
    window = Window(3, 7, 20, 11)
    assert abs(read(tmp_path / f"a{suffix}", window).pixels - upright[window.slices]).max() <= 3


def test_labels_drawn_without_the_rotation_are_reported(tmp_path):
    (sets.write_voc(tmp_path) / "JPEGImages/a.png").unlink()
    photo(tmp_path / "JPEGImages/a.jpg", 6)
    with pytest.raises(SpeckDetError, match="EXIF rotation"):
        open_dataset(tmp_path).split("train")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_file_that_is_cut_short(suffix, share, tmp_path):
    content = write_image(tmp_path / f"a{suffix}").read_bytes()
    with pytest.raises(SpeckDetError, match="cut short"):
        read(write(tmp_path / f"a{suffix}", content[: int(share * len(content))]))


def test_the_limit_on_pixels(tmp_path):
    def sparse(side):
        profile = {"width": side, "height": side, "count": 1, "dtype": "uint8", "tiled": True}
        rasterio.open(tmp_path / "a.tif", "w", sparse_ok=True, **profile).close()
        return tmp_path / "a.tif"

    assert read(sparse(50_000), Window(49_000, 49_000, 8, 8)).pixels.shape == (8, 8, 1)
    with pytest.raises(SpeckDetError, match="over the limit of 10,000 megapixels"):
        open_scene(sparse(100_001))


def test_resolution_is_on_the_ground(tmp_path):
    at_60_north = rasterio.Affine(10, 0, 0, 0, -10, 8_399_738)
    assert open_scene(
        write_raster(tmp_path / "a.tif", noise(0), "EPSG:3857", at_60_north)
    ).resolution == pytest.approx((5, 5), rel=0.01)
    assert open_scene(write_raster(tmp_path / "b.tif", noise(0))).resolution == pytest.approx(
        (0.5, 0.5), rel=0.01
    )
    assert open_scene(write_image(tmp_path / "c.png")).resolution is None


@pytest.mark.parametrize(
    ("dtype", "top", "nodata"),
    [("uint16", 2047, 65535), ("int16", 9000, -9999), ("float32", 0.3, np.nan)],
)
def test_scaling_is_learned_per_band_without_nodata(dtype, top, nodata, tmp_path):
    pixels = (noise(0, bands=5) / 255 * top / np.arange(1, 6)).astype(dtype)
    pixels[:, 40:] = nodata
    write_raster(tmp_path / "a.tif", pixels, nodata=nodata)
    write(tmp_path / "a.txt", "0 0.2 0.2 0.1 0.1")
    input_spec, (view,) = learn_input_spec(
        open_dataset(tmp_path).split("train"), ReadOptions(), [5, 1]
    )
    assert input_spec.scaling.high == pytest.approx([top / 5, top], rel=0.02)
    whole, part = (
        view.read(window).pixels for window in (Window(0, 0, 64, 48), Window(3, 3, 2, 2))
    )
    np.testing.assert_allclose(whole[:, :40], noise(0, bands=5)[:, :40, [4, 0]], atol=4)
    np.testing.assert_array_equal(part, whole[3:5, 3:5])  # no stretch of its own per tile
    np.testing.assert_array_equal(whole[:, 63], whole[:, 39])  # no edge where the data ends


def test_padding_in_a_jpegs_header_is_no_damage(tmp_path):
    content = write_image(tmp_path / "a.jpg").read_bytes()
    padded = write(tmp_path / "b.jpg", content.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    np.testing.assert_array_equal(read(padded).pixels, read(tmp_path / "a.jpg").pixels)
