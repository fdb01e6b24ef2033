"""Imagery as it is delivered: alpha, EXIF, URLs, whole products and arrays."""

import logging
from unittest.mock import Mock

import numpy as np
import pytest
import rasterio
from PIL import Image

import speckdet
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.io.products import quality_layers
from speckdet.imagery.io.sources import find_sources
from support import as_user

PLACES = as_user.grid()


def stored(reflectance, scale=1e-4, offset=0.0):
    return ((reflectance - offset) / scale).round().clip(1, 65535).astype(np.uint16)


def test_alpha_counts_wherever_its_band_stands(tmp_path):
    """Nothing is found on transparent ground, also if another band follows the alpha band."""
    pixels = as_user.apron(PLACES)
    alpha = np.full((400, 400), 255, np.uint8)
    alpha[:, 160:] = 0
    colours = ["red", "green", "blue", "alpha"]
    last = as_user.geotiff(tmp_path / "last.tif", np.dstack([pixels, alpha]), colours=colours)
    five = np.dstack([pixels, alpha, pixels[..., 0]])
    inner = as_user.geotiff(tmp_path / "inner.tif", five, colours=[*colours, "undefined"])
    expected = as_user.count(last, bands=[1, 2, 3])
    assert 0 < expected < as_user.count(pixels, zoom=1)
    assert as_user.count(inner, bands=[1, 2, 3]) == expected


@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_labels_lie_on_the_picture_as_its_exif_tag_turns_it(tmp_path, suffix):
    """labelme's boxes on a turned PNG or WebP score as on a JPEG."""
    places = PLACES[:7]
    upside_down = as_user.apron(places)[::-1, ::-1].copy()
    exif = Image.Exif()
    exif[274] = 3  # Turn by 180 degrees.
    shapes = [
        {"label": "airplane", "shape_type": "rectangle", "points": [box[:2], box[2:]]}
        for box in as_user.airplane_boxes(places)
    ]

    def hits(suffix):
        image = as_user.picture(
            tmp_path / suffix / f"a.{suffix}", upside_down, exif=exif, quality=98
        )
        size = {"imageWidth": 400, "imageHeight": 400}
        as_user.text(
            image.with_suffix(".json"), {"shapes": shapes, "imagePath": image.name, **size}
        )
        return speckdet.evaluate(as_user.model(), image.parent, zoom=1)["hits"]

    expected = hits("jpg")
    assert expected > 0
    assert hits(suffix) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("fault", ["cut", "silent", "busy"])
@pytest.mark.parametrize("name", ["scene.tif", "item.json"])
def test_one_bad_reply_is_asked_for_again(name, fault, server, caplog):
    """And a URL's query is in no line of the log."""
    caplog.set_level(logging.DEBUG)
    as_user.geotiff(server.folder / "scene.tif", as_user.noise())
    as_user.stac_item(server.folder / "item.json", {"visual": {"href": "scene.tif"}})
    with open_scene(f"{server.url}/once-{fault}/{name}?sig=made-up-signature") as scene:
        np.testing.assert_array_equal(scene.read().pixels, as_user.noise())
    assert "made-up-signature" not in caplog.text


@pytest.mark.parametrize("name", ["absent.tif", "absent.json"])
def test_a_query_with_a_space_is_in_no_message(name, server):
    with pytest.raises(speckdet.SpeckDetError, match=name) as error:
        open_scene(f"{server.url}/{name}?as=my file&sig=made-up-signature")
    assert "made-up-signature" not in str(error.value)


def test_an_items_password_is_sent_nowhere_and_is_in_no_message(monkeypatch):
    monkeypatch.setattr("urllib.request.urlopen", lambda *_, **__: pytest.fail("It was sent."))
    with pytest.raises(speckdet.SpeckDetError, match="password") as error:
        open_scene("http://me:made-up-word@catalogue.invalid/item.json")
    assert "made-up-word" not in str(error.value)


def test_the_query_of_an_open_data_set_is_in_no_message(server):
    as_user.geotiff(server.folder / "scene.tif", np.tile(as_user.noise(), (4, 4, 1)))
    with (
        rasterio.open(f"{server.url}/cut/scene.tif?sig=made-up-signature") as file,
        pytest.raises(speckdet.SpeckDetError, match="cut short") as error,
    ):
        open_scene(file).read()
    assert "made-up-signature" not in str(error.value)


def test_a_file_that_is_replaced_behind_its_url_is_read_anew(server):
    for seed in (0, 1):
        as_user.geotiff(server.folder / "scene.tif", as_user.noise(seed))
        with open_scene(f"{server.url}/scene.tif") as scene:
            np.testing.assert_array_equal(scene.read().pixels, as_user.noise(seed))


def landsat(folder, reflectance):
    """Writes the bands, and gives the files that are delivered beside them."""
    stem = "LC08_L2SP_190028_20230610_20230614_02_T1"
    pixels, tags = stored(reflectance, 2.75e-5, -0.2), {"scales": [2.75e-5], "offsets": [-0.2]}
    for band, name in enumerate(["SR_B4", "SR_B3", "SR_B2", "SR_B5"]):
        as_user.geotiff(folder / f"{stem}_{name}.TIF", pixels[..., [band]], metres=9, tags=tags)
    layers = ["ATRAN", "CDIST", "DRAD", "EMIS", "EMSD", "QA", "TRAD", "URAD"]
    clear = np.full_like(pixels[..., :1], 21824)
    return {f"{stem}_QA_PIXEL.TIF": clear} | {f"{stem}_ST_{n}.TIF": clear // 4 for n in layers}


def planet(folder, reflectance):
    stem, pixels = "20230610_101530_12_2479_3B", stored(reflectance)[..., [2, 1, 0, 3]]
    tags = {"descriptions": ["blue", "green", "red", "nir"], "scales": [1e-4] * 4}
    as_user.geotiff(folder / f"{stem}_AnalyticMS_SR.tif", pixels, metres=9, tags=tags)
    clear = np.full((*pixels.shape[:2], 8), [1, 0, 0, 0, 0, 0, 100, 0], np.uint8)
    return {f"{stem}_udm2.tif": clear}


@pytest.mark.parametrize("delivery", [landsat, planet])
def test_a_delivery_is_one_scene(tmp_path, delivery):
    """The quality layers and masks that come with a scene are no inputs of their own."""
    reflectance = np.random.default_rng(0).normal([0.12, 0.11, 0.08, 0.28], 0.003, (128, 128, 4))
    reflectance[:64] -= [0.09, 0.06, 0.02, 0.26]  # Water.
    folder, detector = tmp_path / "delivery", as_user.model("sentinel2-ships")
    extras = delivery(folder, reflectance)
    (expected,) = speckdet.predict(detector, folder, tmp_path / "bands", preview=False).images
    assert "error" not in expected
    for name, pixels in extras.items():
        as_user.geotiff(folder / name, pixels, metres=9)
    images = speckdet.predict(detector, folder, tmp_path / "all", preview=False).images
    assert [image.get("counts") for image in images] == [expected["counts"]]


def test_a_sentinel_1_product_is_not_called_a_broken_sentinel_2_product(tmp_path):
    """A radar product is refused for what it is, and never with 'download it again'."""
    product = tmp_path / "S1A_IW_GRDH_1SDV_20230610T052623.SAFE"
    pixels = as_user.noise()[..., :1].astype(np.uint16) * 4
    as_user.geotiff(product / "measurement/s1a-iw-grd-vv-001.tiff", pixels, metres=9)
    with pytest.raises(speckdet.SpeckDetError, match="Sentinel-1") as error:
        open_scene(product)
    assert not as_user.says(error.value, "download")


def test_an_array_with_its_bands_first_is_read():
    """An array as rasterio reads it has only one sensible reading, and gives the same count."""
    pixels = as_user.apron(PLACES)
    expected = as_user.count(pixels, zoom=1)
    assert expected > 0
    assert as_user.count(pixels.transpose(2, 0, 1), zoom=1) == expected


def test_images_of_like_names_on_one_ground_are_all_kept(tmp_path):
    """Only flags make a layer: not other bands, and not an image that is all cloud."""
    as_user.geotiff(tmp_path / "site_rgb.tif", as_user.noise())
    as_user.geotiff(tmp_path / "site_thermal.tif", as_user.noise()[..., :1])
    as_user.geotiff(tmp_path / "site_cloudy.tif", as_user.noise() | 255)
    as_user.geotiff(tmp_path / "site_mask.tif", as_user.noise()[..., :2] // 128)
    names = [source.stem for source in find_sources([tmp_path])]
    assert names == ["site_cloudy", "site_rgb", "site_thermal"]


def test_a_narrow_strip_of_imagery_is_no_mask(tmp_path):
    strip = np.zeros((1024, 1024, 3), np.uint8)
    strip[:40, :40] = as_user.noise()[:40, :40]
    heights = np.random.default_rng(0).random((1024, 1024, 1), np.float32)
    as_user.geotiff(tmp_path / "road_ortho.tif", strip)
    as_user.geotiff(tmp_path / "road_dem.tif", heights)
    assert tmp_path / "road_ortho.tif" in find_sources([tmp_path])


def test_each_mask_is_compared_with_one_image(tmp_path, monkeypatch):
    compare = Mock(wraps=quality_layers.same_ground)
    monkeypatch.setattr(quality_layers, "same_ground", compare)
    for n in range(8):
        as_user.geotiff(tmp_path / f"tile_c{n}.tif", as_user.noise(), at=(500 * n, 0))
        flags = as_user.noise()[..., :1] // 128
        as_user.geotiff(tmp_path / f"tile_c{n}_mask.tif", flags, at=(500 * n, 0))
    assert [path.stem for path in find_sources([tmp_path])] == [f"tile_c{n}" for n in range(8)]
    assert compare.call_count == 8


@pytest.mark.parametrize(
    ("text", "is_clear"),
    [
        ("\ufeff2.0\r\n0\r\n0\r\n-2.0\r\n500001.5\r\n3999999\r\n\r\n", True),
        ("2,0\n0\n0\n-2,0\n500001,5\n3999999", True),
        ("2.0\n0\n0\n-2.0\n500,001.5\n3,999,999", False),
        ("2\n0\n0\n-2\n500 001.5\n3 999 999", False),
    ],
)
def test_a_world_file_as_people_save_it(text, is_clear, tmp_path):
    (tmp_path / "a.pgw").write_bytes(text.encode())
    as_user.text(tmp_path / "a.prj", rasterio.CRS.from_epsg(32633).to_wkt())
    scene = open_scene(as_user.picture(tmp_path / "a.png", as_user.noise()))
    if is_clear:
        assert scene.ground.transform == rasterio.Affine(2, 0, 500_000.5, 0, -2, 4_000_000)
    else:
        assert "a.pgw is not six plain numbers" in scene.georeferencing_fault
