"""What STAC items and tags state of bands and values."""

import json

import numpy as np
import pytest

import speckdet
from speckdet.imagery.io.opening import open_scene
from support import as_user, drawn

PLACES = as_user.grid()
FOUR_BANDS = "red green blue nir"


def port(name="algiers"):
    """Reflectance from 0 to 1, in red, green, blue and near infrared."""
    return as_user.read(as_user.real(f"sentinel2-ships/images/val/{name}.tif")) / 65535


def stored(reflectance, scale=1e-4, offset=0.0):
    return ((reflectance - offset) / scale).round().clip(1, 65535).astype(np.uint16)


def ships(source, **options):
    return len(as_user.model("sentinel2-ships")(source, **options))


def test_an_offset_that_an_item_says_was_applied_is_not_applied_again(tmp_path):
    """An item that states an offset, and that it is already applied, is read without it."""
    pixels, names = stored(port()), FOUR_BANDS.split()
    for band, name in enumerate(names):
        as_user.geotiff(tmp_path / f"{name}.tif", pixels[..., [band]], metres=9, nodata=0)

    def item(offset, properties):
        assets = {
            name: {
                "href": f"{name}.tif",
                "roles": ["data", "reflectance"],
                "eo:bands": [{"common_name": name}],
                "raster:bands": [{"nodata": 0, "scale": 1e-4, "offset": offset}],
            }
            for name in names
        }
        return as_user.stac_item(tmp_path / f"item{offset}.json", assets, properties)

    expected = ships(item(0, {}))
    assert expected > 0
    assert ships(item(-0.1, {"earthsearch:boa_offset_applied": True})) == expected


def test_an_offset_tag_that_the_pixels_rule_out_changes_no_count(tmp_path):
    """A tag that would make a bright scene's reflectance negative is passed over, or refused."""
    pixels = stored(port("cartagena"))

    def tagged(offset):
        tags = {"scales": [1e-4] * 4, "offsets": [offset] * 4}
        return as_user.geotiff(tmp_path / f"scene{offset}.tif", pixels, metres=9, tags=tags)

    expected = ships(tagged(0), value_offset=0)
    assert expected > 0 and pixels.min() < 1000
    try:
        found = ships(tagged(-0.1))
    except speckdet.SpeckDetError as error:
        assert as_user.says(error, "--value-offset")
    else:
        assert found == expected


@pytest.mark.slow
@pytest.mark.parametrize("case", ["bands on the item", "scale on the item", "unnamed bands"])
def test_all_that_an_item_states_about_its_bands_is_used(tmp_path, case):
    """An item's properties are defaults for its assets, and bands with no name have a scale too."""
    order = [3, 2, 1, 0] if case == "bands on the item" else [0, 1, 2, 3]
    as_user.geotiff(tmp_path / "scene.tif", stored(port(), 2.75e-5, -0.2)[..., order], metres=9)
    bands = {"bands": [as_user.stac_bands(FOUR_BANDS)[band] for band in order]}
    scale = {"raster:scale": 2.75e-5, "raster:offset": -0.2}

    def item(name, on_item, on_asset):
        assets = {"data": {"href": "scene.tif", **on_asset}}
        return as_user.stac_item(tmp_path / f"{name}.json", assets, on_item)

    expected = ships(item("plain", {}, bands | scale))
    assert expected > 0
    on_item, on_asset = {
        "bands on the item": (bands, scale),
        "scale on the item": (scale, bands),
        "unnamed bands": ({}, {"raster:bands": [{"scale": 2.75e-5, "offset": -0.2}] * 4}),
    }[case]
    assert ships(item("other", on_item, on_asset)) == expected


def test_an_8_bit_model_takes_an_items_visual_asset(tmp_path):
    """Of an analytic and a visual asset, the one that suits the model is read."""
    pixels = as_user.apron(PLACES)
    expected = as_user.count(as_user.geotiff(tmp_path / "visual.tif", pixels))
    assert expected > 0
    as_user.geotiff(tmp_path / "analytic.tif", pixels[..., [2, 1, 0, 0]].astype(np.uint16) * 16)
    assets = {
        name: {"href": f"{name}.tif", "roles": [role], "bands": as_user.stac_bands(bands)}
        for name, role, bands in [
            ("analytic", "data", "blue green red nir"),
            ("visual", "visual", "red green blue"),
        ]
    }
    assert as_user.count(as_user.stac_item(tmp_path / "item.json", assets)) == expected


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("claim", [True, False, None])
def test_an_earth_search_item_whatever_it_claims_of_its_offset(applied, claim, tmp_path):
    """The catalogue's flag is sometimes wrong. Its JPEG 2000 twins are not to be read."""
    scene = drawn.harbour(2)
    pixels = stored(scene, offset=0 if applied else -0.1)
    assets = {"scl": {"href": "absent.tif", "roles": ["data"], "raster:bands": [{"nodata": 0}]}}
    for band, name in enumerate(FOUR_BANDS.split()):
        as_user.geotiff(tmp_path / f"{name}.tif", pixels[..., [band]], metres=9, nodata=0)
        fields = {
            "roles": ["data", "reflectance"],
            "eo:bands": [{"name": name, "common_name": name}],
            "raster:bands": [{"spatial_resolution": 10, "scale": 1e-4, "offset": -0.1}],
        }
        assets[f"{name}-jp2"] = {"href": "absent.jp2", "type": "image/jp2", **fields}
        assets[name] = {"href": f"{name}.tif", **fields}
    item = as_user.stac_item(tmp_path / "a.json", assets, {"earthsearch:boa_offset_applied": claim})
    expected = ships(as_user.geotiff(tmp_path / "clean.tif", stored(scene), metres=9))
    assert ships(item) == expected > 0


def test_an_items_bands_go_to_its_assets_by_name(tmp_path):
    for name in ("B02", "B04"):
        as_user.geotiff(tmp_path / f"{name}.tif", as_user.noise()[..., :1])
    bands = [{"name": f"B0{n}", "raster:scale": n} for n in (4, 3, 2)]
    assets = {name: {"href": f"{name}.tif"} for name in ("B02", "B04")}
    scene = open_scene(as_user.stac_item(tmp_path / "a.json", assets, {"bands": bands}))
    assert {scene.band(n).name: scene.encoding(n).scale for n in scene.bands} == {"B2": 2, "B4": 4}


@pytest.mark.parametrize("scale", ["N/A", float("nan")])
def test_a_scale_that_is_no_number_is_named(scale, tmp_path):
    item = as_user.stac_item(tmp_path / "a.json", {"red": {"href": "a.tif", "raster:scale": scale}})
    with pytest.raises(speckdet.SpeckDetError, match=r"a\.json: a band's scale is"):
        open_scene(item)


def test_a_real_items_bands(tmp_path):
    item = json.loads(as_user.real("sentinel2-metadata/*L2A*.stac.json").read_text())
    as_user.geotiff(tmp_path / item["assets"]["red"]["href"], as_user.noise()[..., :1])
    scene = open_scene(as_user.text(tmp_path / "item.json", item))
    assert [scene.band(n) for n in (1, 2, 3, 4)] == [(n, (1e-4, -0.1)) for n in FOUR_BANDS.split()]


def test_a_mask_takes_no_band_from_the_asset_that_names_it(tmp_path):
    """An item's own list of bands is often the union of its assets'."""
    names = ["blue", "green", "red"]
    assets = {"AOT": {"href": "AOT.tif", "roles": ["data"]}}
    as_user.geotiff(tmp_path / "AOT.tif", as_user.noise(1)[..., :1])
    for band, name in enumerate(names):
        as_user.geotiff(tmp_path / f"{name}.tif", as_user.noise()[..., [band]])
        assets[name] = {"href": f"{name}.tif", "roles": ["data"]}
    item = as_user.stac_item(
        tmp_path / "a.json", assets, {"bands": as_user.stac_bands(" ".join(names))}
    )
    np.testing.assert_array_equal(open_scene(item).read().pixels, as_user.noise()[..., ::-1])
