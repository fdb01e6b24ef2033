import logging
from pathlib import Path

import cv2
import numpy as np
import pytest
from rasterio import Affine

import speckdet
from speckdet import SpeckDetError
from speckdet.imagery.io.opening import open_scene
from speckdet.imagery.view import view_of
from speckdet.inference.options import Options
from support import as_user, drawn
from support.datasets import write, write_image, write_raster
from support.models import spot_detector, spots


def clean_count():
    count = as_user.count(drawn.apron(), zoom=1)
    assert count > 0
    return count


def enlarged(factor, image=None):
    return cv2.resize(
        drawn.apron() if image is None else image,
        None,
        fx=factor,
        fy=factor,
        interpolation=cv2.INTER_CUBIC,
    )


def test_finer_than_the_model_learned(cli, tmp_path):
    scene = write_raster(
        tmp_path / "scene.tif", enlarged(4), transform=drawn.METRE @ Affine.scale(0.3)
    )
    photo = write_image(tmp_path / "photo.jpg", enlarged(4), quality=95)
    result = cli("predict", "airplanes", scene, photo, "--output", tmp_path / "out", "--json")
    assert [image["counts"] for image in result.json["images"]] == [{"airplane": clean_count()}] * 2
    assert "0.3 m are resampled" in result.err and "times its size" in result.err


def test_the_search_gives_way_to_what_the_user_states(airplanes):
    image = enlarged(6)
    assert len(airplanes(image)) == len(airplanes(image, resolution=0.2)) == clean_count()
    assert len(airplanes(image, zoom=1)) == len(airplanes(image, resample=False)) < clean_count()


def test_an_empty_image_has_an_unknown_scale(airplanes, caplog):
    caplog.set_level(logging.INFO, "speckdet")
    airplanes(drawn.apron())
    assert "unknown" not in caplog.text
    assert not len(airplanes(np.full((300, 300, 3), 135, np.uint8)))
    assert "scale is unknown" in caplog.messages[-1] and "--resolution" in caplog.messages[-1]


def test_the_look_at_an_images_own_size_is_not_repeated():
    detector = spot_detector(resolution=1.0)
    found = detector(spots([(5, 5, 25, 25)], 400, 400))
    assert found.boxes.tolist() == [[5, 5, 25, 25]]
    assert sum(tile[..., 0].size for tile in detector.network.seen) < 1.5 * 400**2


@pytest.mark.parametrize("threshold", [None, 0.05, 0.8])
def test_an_image_that_keeps_its_size_has_the_result_of_that_size(threshold, airplanes):
    image = np.tile(drawn.apron(), (1, 4, 1))
    searched, plain = (airplanes(image, threshold=threshold, zoom=zoom) for zoom in (None, 1))
    np.testing.assert_equal(vars(searched), vars(plain))


@pytest.mark.parametrize(("shape", "count"), [("box", 5), ("point", 0)])
def test_small_doubtful_boxes_are_enlarged_and_points_are_not(shape, count):
    detector = spot_detector(resolution=1.0, shape=shape)
    find = detector.network._find

    def surer_of_larger(tile):
        found = find(tile)
        return found.with_fields(scores=np.where(found.areas > 64, 0.9, 0.4))

    detector.network._find = surer_of_larger
    image = spots([(x, 400, x + 6, 406) for x in range(300, 400, 20)], 600, 600)
    assert len(detector(image)) == count


@pytest.mark.parametrize("factor", [1, 2, 5])
def test_a_crown_that_is_found_several_times_is_counted_once(factor, caplog):
    """Too large a crown gives 3 unsure points and 20 hints, with more evidence than 1 sure one."""
    detector = spot_detector(resolution=0.6, shape="point")
    find = detector.network._find

    def split_when_large(tile):
        found = find(tile)
        side = np.sqrt(found.areas.max(initial=0))
        if side < 12:
            return found.with_fields(scores=np.full(len(found), 0.65 if side > 6 else 0.3))
        scores = np.tile([0.56] * 3 + [0.3] * 20, len(found))
        return found[np.repeat(np.arange(len(found)), 23)].with_fields(scores=scores)

    detector.network._find = split_when_large
    boxes = [(x, y, x + 8, y + 8) for x in range(10, 190, 30) for y in range(10, 190, 30)]
    image = spots(np.array(boxes) * factor, 200 * factor, 200 * factor)
    assert len(detector(image)) == len(boxes)
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert f"were {0.6 / factor:.2g} m" in warning and "--resolution" in warning


def test_real_trees_at_15_cm_are_not_counted_several_times():
    pixels = as_user.read(as_user.real("urban-trees/*/claremont_2020_15.tif"))[..., :3]
    image, detector = enlarged(4, np.ascontiguousarray(pixels)), as_user.model("urban-trees")
    stated = len(detector(image, resolution=0.15))
    assert len(detector(image)) == pytest.approx(stated, rel=0.35)
    assert len(detector(image, zoom=1)) > 1.5 * stated


@pytest.mark.slow
def test_eval_searches_unless_it_scores_as_published(cli, tmp_path):
    write_image(tmp_path / "a.png", enlarged(6))
    write(
        tmp_path / "a.txt",
        "".join(f"0 {x} {y} 0.11 0.11\n" for x in (0.2, 0.5, 0.8) for y in (0.2, 0.5, 0.8)),
    )
    write(tmp_path / "classes.txt", "airplane")
    plain, searched = (
        cli("eval", "airplanes", "--data", tmp_path, "--json", *flag).json["AP50"]
        for flag in (["--as-published"], [])
    )
    assert plain < 50 < searched


def test_a_model_with_no_resolution_never_searches():
    detector = spot_detector()
    detector(spots([(5, 5, 15, 15)], 300, 300))
    assert [tile.shape for tile in detector.network.seen] == [(300, 300, 3)]


def test_overlap_smaller_than_the_objects(airplanes):
    image = enlarged(1.4)
    assert len(airplanes(image, tile=256, overlap=16, zoom=1)) == len(airplanes(image)) > 0
    with pytest.raises(SpeckDetError, match=r"need at least \d+"):
        airplanes(image, tile=96, overlap=16)


def test_one_airport_in_a_large_scene_is_found(airplanes):
    scene = np.full((3000, 4000, 3), 135, np.uint8)
    scene[1400:2900, 100:1600] = enlarged(5)
    assert len(airplanes(scene)) == clean_count()


def drawn_near_and_far():
    small = as_user.apron(as_user.grid(240), 240)
    return "airplanes", {"near": as_user.enlarged(small, 5), "far": np.tile(small, (5, 5, 1))}


def airfield_with_close_ups():
    airfield = as_user.real_airfield()
    large = as_user.enlarged(airfield, 4)
    centres = (as_user.model()(airfield, zoom=1).centres[::12][:6] * 4).astype(int).clip(300, 4500)
    near = {f"near-{x}-{y}": large[y - 300 : y + 300, x - 300 : x + 300] for x, y in centres}
    return "airplanes", {"far": airfield[:600, :600], **near}


def street_from_two_heights():
    frames = [as_user.read(as_user.real(f"aerial-cars/MOS{n}.jpg"))[:546] for n in (74, 80, 86, 93)]
    mosaic = np.vstack([np.hstack(frames[:2]), np.hstack(frames[2:])])
    high = cv2.resize(mosaic, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return "cars", {"high": high} | {f"low-{n}": frame for n, frame in enumerate(frames)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenes", [drawn_near_and_far, airfield_with_close_ups, street_from_two_heights]
)
def test_neighbours_in_a_folder_change_no_count(tmp_path, scenes):
    """Each image has the count in a folder of other scales that it has alone."""
    name, images = scenes()
    detector, folder = as_user.model(name), tmp_path / "images"
    paths = [as_user.picture(folder / f"{stem}.png", pixels) for stem, pixels in images.items()]
    alone = {path.stem: len(detector(path)) for path in paths}
    assert sum(alone.values()) > 0
    result = speckdet.predict(detector, folder, tmp_path / "out", preview=False)
    together = {
        Path(image["input"]).stem: as_user.total(image["counts"]) for image in result.images
    }
    assert together == alone


def test_an_image_at_the_models_own_scale_keeps_its_size(tmp_path):
    """A plain image is not shrunk to a size at which fewer objects are found."""
    pixels = as_user.read(as_user.real("urban-trees/*/riverside_2020_18.tif"))[..., :3]
    path, detector = as_user.picture(tmp_path / "park.png", pixels), as_user.model("urban-trees")
    at_own_size = len(detector(path, zoom=1))
    assert at_own_size > 0
    result = speckdet.predict(detector, path, tmp_path / "out", preview=False)
    assert as_user.total(result.counts) >= 0.9 * at_own_size


def test_the_format_of_a_file_changes_no_scale(tmp_path):
    """The search ends early here, so the order of its tiles decides what it sees."""
    boxes = [(x, y, x + 20, y + 20) for x in range(0, 2900, 100) for y in (0, 100)]
    image = spots(boxes, 3000, 200)
    seen = []
    for suffix in ("png", "tif"):
        detector = spot_detector(resolution=1.0)
        path = write_image(tmp_path / f"a.{suffix}", image)
        view = view_of(open_scene(path), detector.info.input_spec, Options())
        detector.at_best_scale([view], Options(find_scale=True))
        seen.append(detector.network.seen[0])
    np.testing.assert_array_equal(*seen)
