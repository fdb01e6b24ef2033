import cv2
import numpy as np
import pytest
from rasterio import Affine

from speckdet import SpeckDetError
from support import drawn
from support.datasets import write, write_image, write_raster
from support.models import spot_detector, spots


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
    assert [image["counts"] for image in result.json["images"]] == [{"airplane": 9}] * 2
    assert "0.3 m are resampled" in result.err and "times its size" in result.err


def test_the_search_gives_way_to_what_the_user_states(airplanes):
    image = enlarged(6)
    assert len(airplanes(image)) == len(airplanes(image, resolution=0.2)) == 9
    assert len(airplanes(image, zoom=1)) == len(airplanes(image, resample=False)) < 5


def test_a_folders_images_of_one_size_share_a_choice(cli, tmp_path):
    write_image(tmp_path / "in/a.png", enlarged(5))
    write_image(tmp_path / "in/b.png", np.full((1500, 1500, 3), 135, np.uint8))
    write_image(tmp_path / "in/c.png", drawn.apron())
    a, b, c = (
        image["notes"][0]
        for image in cli(
            "predict", "airplanes", tmp_path / "in", "--output", tmp_path / "out", "--json"
        ).json["images"]
    )
    assert a == b and "times its size" in a and c != a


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
    assert len(airplanes(image, tile=256, overlap=16, zoom=1)) == len(airplanes(image)) == 9
    with pytest.raises(SpeckDetError, match=r"need at least \d+"):
        airplanes(image, tile=96, overlap=16)


def test_one_airport_in_a_large_scene_is_found(airplanes):
    scene = np.full((6000, 6000, 3), 135, np.uint8)
    scene[4400:5900, 100:1600] = enlarged(5)
    assert len(airplanes(scene)) == 9
