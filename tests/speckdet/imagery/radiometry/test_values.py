import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speckdet import SpeckDetError
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.radiometry.reflectance import USUAL_ENCODINGS
from speckdet.imagery.radiometry.scaling import Scaling
from speckdet.imagery.read_options import ReadOptions
from speckdet.imagery.scene import Window
from speckdet.imagery.view import InputSpec, view_of, views_of
from support import drawn
from support.datasets import noise, write, write_raster
from support.models import fitted, quick_config

NAMES = ["red", "green", "blue", "nir"]
MODEL = InputSpec(
    Scaling(4, None, [0.0] * 4, [255.0] * 4, NAMES, unit="reflectance", encoding=[1 / 255, 0])
)
ESA = {"scales": [1e-4] * 4, "offsets": [-0.1] * 4}


def stored(reflectance, encoding):
    values = (reflectance - encoding.offset) / encoding.scale
    return (
        values.astype(np.float32)
        if encoding.scale == 1
        else values.round().clip(1, 65535).astype(np.uint16)
    )


def reflectance_seen(view):
    return view.read(Window(0, 0, view.scene.width, view.scene.height)).pixels / 255


@pytest.mark.parametrize("flag", [{}, {"value_scale": 6.5535}])
def test_sentinel2_offset(flag, ships, tmp_path):
    numbers = (drawn.sea() / 6.5535).round().astype(np.uint16)
    plain = ships(write_raster(tmp_path / "a.tif", numbers, transform=drawn.SEA), **flag)
    offset = ships(
        write_raster(tmp_path / "b.tif", numbers + 1000, transform=drawn.SEA, stating=ESA), **flag
    )
    assert len(plain) > 10
    np.testing.assert_equal(vars(offset), vars(plain))


def test_esa_numbers_under_a_cloud(ships):
    numbers = (drawn.sea() / 6.5535 + 1000).astype(np.uint16)
    numbers[:24, :24] = 10_500
    expected = len(ships(drawn.sea(), value_scale=1))
    with pytest.raises(
        SpeckDetError, match=r"10,000 \+ 1,000: --value-scale 6.5535 --value-offset -1000"
    ):
        ships(numbers)
    assert len(ships(numbers, value_scale=6.5535, value_offset=-1000)) == expected
    assert len(ships(numbers, value_scale=1e-4, value_offset=-1000, unit="reflectance")) == expected


@given(st.integers(0, 10**6), st.sampled_from(USUAL_ENCODINGS), st.booleans())
def test_a_coast_settles_its_encoding(seed, encoding, cloud):
    scene = drawn.harbour(seed, cloud)
    view = view_of(open_scene(stored(scene, encoding)), MODEL, ReadOptions())
    np.testing.assert_allclose(reflectance_seen(view), scene, atol=2e-4)


@pytest.mark.parametrize("encoding", USUAL_ENCODINGS)
@pytest.mark.parametrize(
    "cover",
    [
        (0.012, 0.02, 0.03, 0.004),  # clear sea
        (0.12, 0.13, 0.15, 0.11),  # sea in haze
        (0.85, 0.87, 0.88, 0.75),  # snow
        (0.38, 0.27, 0.17, 0.45),  # desert
        (0.02, 0.04, 0.02, 0.3),  # forest
    ],
)
@pytest.mark.parametrize("cloud", [0, 10, 60])
def test_no_cover_leads_to_the_wrong_encoding(cover, encoding, cloud):
    scene = np.random.default_rng(0).uniform(0.9, 1.1, (64, 64, 4)) * cover
    scene[:cloud] = 0.9
    try:
        view = view_of(open_scene(stored(scene, encoding)), MODEL, ReadOptions())
    except SpeckDetError as error:
        assert "fit more than one" in str(error)
    else:
        np.testing.assert_allclose(reflectance_seen(view), scene, atol=2e-4)


def test_in_a_data_set_the_other_images_settle_a_patch_of_sea():
    scene = drawn.harbour(0)
    parts = [open_scene(stored(part, USUAL_ENCODINGS[2])) for part in (scene[:, :300], scene)]
    with pytest.raises(SpeckDetError, match="more than one"):
        views_of(parts[:1], MODEL, ReadOptions())
    np.testing.assert_allclose(
        reflectance_seen(views_of(parts, MODEL, ReadOptions())[0]), scene[:, :300], atol=2e-4
    )


def test_tags_that_a_conversion_has_outdated_are_refused(tmp_path):
    path = write_raster(tmp_path / "a.tif", drawn.harbour(0).astype(np.float32), stating=ESA)
    with pytest.raises(SpeckDetError, match="Correct its tags"):
        view_of(open_scene(path), MODEL, ReadOptions())
    view = view_of(
        open_scene(path), MODEL, ReadOptions(unit="reflectance", value_scale=1, value_offset=0)
    )
    np.testing.assert_allclose(reflectance_seen(view), drawn.harbour(0), atol=1e-5)


def test_another_unit_is_refused(tmp_path):
    path = write_raster(
        tmp_path / "a.tif", noise(0, bands=4).astype("uint16"), stating={"units": ["W/m2/sr"] * 4}
    )
    with pytest.raises(SpeckDetError, match="holds w/m2/sr, but the model needs reflectance"):
        view_of(open_scene(path), MODEL, ReadOptions())


def test_a_picture_of_8_bits_is_no_reflectance(ships):
    with pytest.raises(SpeckDetError, match="is uint8"):
        ships((255 * drawn.harbour(0) ** 0.4).astype(np.uint8))


@pytest.mark.parametrize(("dtype", "bands"), [("int16", 4), ("float32", 4), ("uint16", 1)])
def test_a_collar_of_zeros_hides_no_offset(dtype, bands):
    numbers = stored(drawn.harbour(0), USUAL_ENCODINGS[2]).astype(dtype)
    numbers[:20, :, :bands] = 0
    assert (
        view_of(open_scene(numbers), MODEL, ReadOptions()).conversion.inferred == USUAL_ENCODINGS[2]
    )


def test_a_stated_scale_drops_a_tagged_offset_that_the_pixels_rule_out(tmp_path):
    path = write_raster(
        tmp_path / "a.tif", stored(drawn.sea() / 65535, USUAL_ENCODINGS[1]), stating=ESA
    )
    view = view_of(open_scene(path), MODEL, ReadOptions(value_scale=255e-4))
    np.testing.assert_allclose(reflectance_seen(view), drawn.sea() / 65535, atol=2e-4)


@pytest.mark.parametrize(
    "tags", [{"units": ["K"]}, {"units": ["K"], "scales": [0.5], "offsets": [200]}]
)
def test_a_unit_other_than_reflectance_trains(tags, tmp_path):
    write_raster(tmp_path / "a.tif", noise(0, bands=1) / np.float32(10) + 280, stating=tags)
    write(tmp_path / "a.txt", "0 .5 .5 .1 .1")
    assert fitted(quick_config("specknet/base", tmp_path, "")).info.scaling.unit == "k"


def test_a_scale_alone_still_has_its_offset_found(tmp_path):
    numbers = stored(drawn.harbour(0), USUAL_ENCODINGS[2])
    path = write_raster(tmp_path / "a.tif", numbers, stating={"scales": [1e-4] * 4})
    view = view_of(open_scene(path), MODEL, ReadOptions())
    np.testing.assert_allclose(reflectance_seen(view), drawn.harbour(0), atol=2e-4)
    assert "the offset that its pixels show" in view.conversion.note


@pytest.mark.parametrize("flags", [{"value_scale": 1e-4}, {"value_scale": 255, "value_offset": 0}])
def test_flags_that_make_the_reflectance_impossible_are_refused(flags):
    scene = open_scene(stored(drawn.harbour(0) / 10, USUAL_ENCODINGS[1]))
    with pytest.raises(SpeckDetError, match="By your flags"):
        view_of(scene, MODEL, ReadOptions(**flags))


def test_bands_that_are_there_twice_or_have_no_names(tmp_path):
    pixels = drawn.harbour(0).astype(np.float32)
    twice = write_raster(
        tmp_path / "a.tif", np.dstack([pixels] * 2), stating={"descriptions": NAMES * 2}
    )
    with pytest.raises(SpeckDetError, match="has red more than once, as bands 1 and 5"):
        view_of(open_scene(twice), MODEL, ReadOptions())
    assert (
        "taken as red, green, blue, nir"
        in view_of(open_scene(pixels), MODEL, ReadOptions()).notes[0]
    )
    with pytest.raises(SpeckDetError, match="transpose"):
        view_of(open_scene(np.zeros((20, 64, 64), np.float32)), MODEL, ReadOptions())


def test_deep_shadow_is_no_reason_to_doubt_an_offset_that_the_water_shows(tmp_path):
    scene = drawn.harbour(0)
    scene[:20, -20:] = -0.03
    path = write_raster(tmp_path / "a.tif", stored(scene, USUAL_ENCODINGS[2]), stating=ESA)
    view = view_of(open_scene(path), MODEL, ReadOptions())
    np.testing.assert_allclose(reflectance_seen(view), scene, atol=2e-4)


def test_an_offset_in_doubt_is_asked_about(tmp_path):
    desert = np.full((64, 64, 4), (0.38, 0.27, 0.17, 0.45))
    desert[:12, :12] = 0.07
    path = write_raster(tmp_path / "a.tif", stored(desert, USUAL_ENCODINGS[1]), stating=ESA)
    with pytest.raises(SpeckDetError, match=r"(?s)taken off already.*offset 0.*offset -1000"):
        view_of(open_scene(path), MODEL, ReadOptions())
