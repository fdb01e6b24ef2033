import shutil

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from rasterio import Affine

from speckdet import SpeckDetError
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.data.splits.train_val import divide
from speckdet.data.summary import summarize
from speckdet.inference.options import Options
from speckdet.inference.runner import Runner
from speckdet.prediction.job import Outputs
from speckdet.prediction.predict import predict_all
from speckdet.prediction.rings import lonlat_rings, measures
from speckdet.structures.labels import Labels
from support import datasets as sets
from support import drawn
from support.datasets import features, noise, write, write_image, write_raster
from support.models import fitted, quick_config, spot_detector, spots


def apron_with(folder, properties, name="scene.geojson", boxes=drawn.PLANES):
    write_raster(folder / "scene.tif", drawn.apron(), transform=drawn.METRE)
    write(folder / name, features(properties, boxes))
    return folder


def counts(folder, **options):
    dataset = open_dataset(folder, LabelOptions(**options))
    dataset.split("train")
    return summarize(dataset)["classes"]


def per_scene(folder, **options):
    return {
        s.path.stem: len(s.labels)
        for s in open_dataset(folder, LabelOptions(**options)).split("train")
    }


def test_class_id_field(tmp_path):
    assert counts(
        apron_with(tmp_path, [{"class_id": k, "id": i} for i, k in enumerate((0, 1, 0))])
    ) == {"0": 2, "1": 1}


@pytest.mark.parametrize("field", ["name", "label"])
def test_a_name_for_each_feature(field, tmp_path):
    fields = [
        {field: f"Placemark {i}", "species": ["jet", "prop"][i % 2], "drawn_by": "ab"[i // 5]}
        for i in range(9)
    ]
    assert counts(apron_with(tmp_path, fields)) == {"jet": 5, "prop": 4}


def test_class_codes_as_floats(tmp_path):
    found = counts(apron_with(tmp_path, [{"class": 1100101.0 + i % 3} for i in range(9)]))
    assert found == {"1100101": 3, "1100102": 3, "1100103": 3}


def test_two_fields_that_could_be_the_class(tmp_path):
    apron_with(
        tmp_path,
        [{"Type": "ab"[i % 2], "type_code": i % 2, "species": "xyz"[i % 3]} for i in range(9)],
    )
    with pytest.raises(SpeckDetError, match=r'"type" or "species". Pass --class-field'):
        counts(tmp_path)
    assert counts(tmp_path, class_field="Type") == {"a": 5, "b": 4}
    assert counts(tmp_path, class_field="none") == {"object": 9}


def test_two_dates_of_one_place(tmp_path):
    for date, boxes in (("2023-06-10", drawn.PLANES[:4]), ("2023-07-10", drawn.PLANES[4:])):
        write_raster(tmp_path / f"S2_{date}.tif", drawn.apron() - len(boxes), transform=drawn.METRE)
        write(
            tmp_path / f"planes_{date}.geojson",
            features([{"class": "airplane"}] * len(boxes), boxes),
        )
    assert per_scene(tmp_path) == {"S2_2023-06-10": 4, "S2_2023-07-10": 5}
    (tmp_path / "planes_2023-07-10.geojson").rename(tmp_path / "planes_2024-01-05.geojson")
    with pytest.raises(SpeckDetError, match="dated 2024-01-05, but no scene is"):
        per_scene(tmp_path)
    (tmp_path / "planes_2024-01-05.geojson").rename(tmp_path / "planes.geojson")
    assert per_scene(tmp_path) == {"S2_2023-06-10": 9, "S2_2023-07-10": 5}


def test_a_file_goes_with_the_scene_in_its_name(tmp_path):
    for name, boxes in (("before", drawn.PLANES[:4]), ("after", drawn.PLANES[4:])):
        write_raster(tmp_path / f"{name}.tif", drawn.apron() - len(boxes), transform=drawn.METRE)
        write(
            tmp_path / f"{name}_planes.geojson",
            features([{"class": "airplane"}] * len(boxes), boxes),
        )
    assert per_scene(tmp_path) == {"after": 5, "before": 4}


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32660"])
def test_labels_across_180(crs, tmp_path):
    """Our own GeoJSON, which cuts the middle one in two, is read back."""
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(180, 10)
    step, boxes = (
        1e-5 if crs == "EPSG:4326" else 1,
        [(10, 5, 20, 12), (45, 20, 55, 28), (80, 30, 88, 40)],
    )
    scene = write_raster(
        tmp_path / "set/a.tif",
        spots(boxes, 100, 50),
        crs,
        Affine(step, 0, x - 50 * step, 0, -step, y),
    )
    predict_all(spot_detector(), [scene], Outputs(tmp_path / "out"), Options())
    assert (
        "MultiPolygon"
        in shutil.copyfile(tmp_path / "out/a.geojson", tmp_path / "set/a.geojson").read_text()
    )
    np.testing.assert_allclose(
        open_dataset(tmp_path / "set").split("train")[0].labels.boxes, boxes, atol=0.02
    )


LEFT = [(500000, 3999700, 500200, 4000000)]


def test_area_of_interest_beside_labels(cli, tmp_path):
    write(
        apron_with(tmp_path, [{"class": "airplane"}] * 9) / "aoi.geojson",
        features([{"name": "site"}], LEFT),
    )
    assert counts(tmp_path) == {"airplane": 6}
    site = (tmp_path / "aoi.geojson").rename(tmp_path / "site.geojson")
    assert cli("check", tmp_path, "--aoi", site, "--json").json["classes"] == {"airplane": 6}
    write(site, features([{"name": "site"}], [(500000, 3999700, 500300, 4000000)]))
    assert "Pass that with --aoi" in cli("check", tmp_path, status=1).out


def test_an_area_as_a_layer_of_the_labels_geopackage(tmp_path):
    write_raster(tmp_path / "scene.tif", drawn.apron(), transform=drawn.METRE)
    for layer, boxes in (("planes", drawn.PLANES), ("Study area", LEFT)):
        shapes = shapely.to_wkb(shapely.box(*np.transpose(boxes)))
        pyogrio.raw.write(
            str(tmp_path / "work.gpkg"),
            shapes,
            [],
            [],
            layer=layer,
            geometry_type="Polygon",
            crs="EPSG:32633",
        )
    assert counts(tmp_path) == {"object": 6}


@pytest.mark.parametrize("preset", ["specknet/base", "dcedet/lite"])
def test_nothing_outside_the_area_is_learned_or_scored(preset, cli, tmp_path, monkeypatch):
    """Only what lies in a triangle is labelled, and the other objects are far brighter."""
    triangle = shapely.Polygon([(0, 0), (400, 0), (0, 400)])
    every = Labels([(x, y, x + 8, y + 8) for x in range(6, 390, 30) for y in range(21, 390, 30)])
    inside = every.centred_in(triangle)
    pixels = spots(every.boxes.astype(int), 400, 400, dark=20, bright=255)
    for x0, y0, x1, y1 in inside.boxes.astype(int):
        pixels[y0:y1, x0:x1] = 130
    write_raster(tmp_path / "scene.tif", pixels, transform=drawn.METRE)
    on_ground = inside.transform(np.reshape(drawn.METRE[:6], (2, 3))).boxes.tolist()
    write(tmp_path / "spots.geojson", features([{"class": "spot"}] * len(inside), on_ground))
    area = features([{}])
    area["features"][0]["geometry"] = shapely.transform(
        triangle, lambda xy: xy * [1, -1] + [500000, 4000000]
    ).__geo_interface__
    write(tmp_path / "aoi.geojson", area)
    crops = fitted(
        quick_config(preset, tmp_path, "", "data.val_split=None", "train.max_iter=10000")
    ).crops
    seen, read = [], crops.images.read
    monkeypatch.setattr(crops.images, "read", lambda *a: seen.append(read(*a)) or seen[-1].copy())
    assert sum(len(crops(place).labels) for place in range(60)) > 60
    assert max(window.max() for window in seen) == 130
    monkeypatch.setattr(Runner, "load", lambda *_: spot_detector())
    scores = cli("eval", "model", "--data", tmp_path, "--json").json
    assert (scores["hits"], scores["false_alarms"], scores["misses"]) == (len(inside), 0, 0)


def test_most_label_files_missing(cli, tmp_path, monkeypatch):
    for number in range(10):
        write_image(tmp_path / f"set/images/{number}.png")
    write(tmp_path / "set/labels/0.txt", "0 .5 .5 .1 .1\n")
    message = cli("train", "--data", tmp_path / "set", "--output", tmp_path / "run", status=1).err
    assert (
        "9 of the 10 images" in message
        and "--unlabelled empty" in message
        and "--unlabelled skip" in message
    )
    assert [
        len(per_scene(tmp_path / "set", unlabelled=choice)) for choice in ("empty", "skip")
    ] == [10, 1]
    (tmp_path / "set").rename(tmp_path / "LEVIR-Ship")
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    assert len(per_scene("levir-ship")) == 10


def test_scenes_that_the_shapes_never_reach_are_unlabelled(tmp_path):
    apron_with(tmp_path, [{"class": "airplane"}] * 9, "planes.geojson")
    for step in (1, 2):
        write_raster(
            tmp_path / f"far{step}.tif",
            noise(step),
            transform=drawn.METRE @ Affine.translation(1000 * step, 0),
        )
    with pytest.raises(SpeckDetError, match="2 of the 3 images"):
        per_scene(tmp_path)
    assert per_scene(tmp_path, unlabelled="skip") == {"scene": 9}


def test_a_set_with_nothing_to_train_on_fails_the_check(cli, tmp_path):
    sets.write_yolo(tmp_path, {"train": {"a": []}, "val": {"b": [(0, 4, 6, 12, 14)]}})
    assert "no objects of its own" in cli("check", tmp_path, status=1).out


def test_an_area_bounds_only_the_scenes_of_its_folder(tmp_path):
    apron_with(tmp_path / "train", [{"class": "airplane"}] * 9)
    write(tmp_path / "train/aoi_scene.geojson", features([{}], LEFT))
    write(tmp_path / "train/aoi.geojson", features([{}], LEFT))
    apron_with(tmp_path / "val", [{"class": "airplane"}] * 9)
    assert [len(held[0].labels) for held in open_dataset(tmp_path).splits.values()] == [6, 9]


def test_words_in_a_field_of_another_name_are_asked_about(tmp_path):
    apron_with(
        tmp_path, [{"type": "tree", "espece": "ab"[i % 2], "name": "VWXYZ"[i]} for i in range(5)]
    )
    with pytest.raises(SpeckDetError, match='could be its field "espece"'):
        counts(tmp_path)


@pytest.mark.parametrize("parted_by", ["dated layers", "layers of their names", "a field"])
def test_one_file_with_the_labels_of_two_dates(parted_by, tmp_path):
    names = ["before", "after"] if "names" in parted_by else ["s_2023-06-10", "s_2024-06-10"]
    for seed, name in enumerate(names):
        write_raster(tmp_path / f"{name}.tif", noise(seed, 200, 200), transform=drawn.METRE)
    boxes = [shapely.box(500010 + 20 * i, 3999950, 500020 + 20 * i, 3999960) for i in range(5)]
    days = np.array(["2023-06-10"] * 2 + ["2024-06-10"] * 3, object)
    layers = {
        "dated layers": {"jets_2023-06-10": slice(2), "jets_2024-06-10": slice(2, 5)},
        "layers of their names": {"before": slice(2), "after": slice(2, 5)},
        "a field": {"jets": slice(5)},
    }[parted_by]
    for layer, rows in layers.items():
        fields = {"taken": days[rows]} if parted_by == "a field" else {}
        pyogrio.raw.write(
            str(tmp_path / "labels.gpkg"),
            shapely.to_wkb(boxes[rows]),
            list(fields.values()),
            list(fields),
            layer=layer,
            geometry_type="Polygon",
            crs="EPSG:32633",
        )
    assert per_scene(tmp_path) == dict(zip(names, [2, 3]))
    assert counts(tmp_path) == {"object": 5}


def test_an_old_copy_of_the_labels_is_not_added_to_them(tmp_path):
    apron_with(tmp_path, [{}] * len(drawn.PLANES))
    shifted = (np.array(drawn.PLANES) + 1).tolist()
    write(tmp_path / "scene_old.geojson", features([{}] * len(shifted), shifted))
    with pytest.raises(SpeckDetError, match="labels the same objects on scene"):
        per_scene(tmp_path)


@pytest.mark.parametrize(("step", "warned"), [(18, True), (50, False)])
def test_labels_in_one_corner_of_a_scene(step, warned, tmp_path):
    write_raster(tmp_path / "scene.tif", noise(0, 300, 300), transform=drawn.METRE)
    corners = [(500005 + step * x, 3999985 - step * y) for x in range(6) for y in range(6)]
    write(
        tmp_path / "scene.geojson", features([{}] * 36, [(x, y, x + 8, y + 8) for x, y in corners])
    )
    assert ("partly-labelled" in {p.kind for p in open_dataset(tmp_path).problems}) == warned


@pytest.mark.parametrize("heading", [0, 30, 45, 75, 120])
def test_a_turned_rectangle_keeps_its_size_on_narrow_pixels(heading, tmp_path):
    grid = Affine(1e-5, 0, 14.999, 0, -1e-5, 60.001)
    write_raster(tmp_path / "a.tif", noise(0, 200, 200), "EPSG:4326", grid)
    x, y = pyproj.Transformer.from_crs(4326, 32633, always_xy=True).transform(15, 60)
    document = features([{}])
    ship = shapely.affinity.rotate(shapely.box(x - 3, y - 12, x + 3, y + 12), -heading)
    document["features"][0]["geometry"] = ship.__geo_interface__
    write(tmp_path / "a.geojson", document)
    (sample,) = open_dataset(tmp_path, LabelOptions(shape="oriented")).split("train")
    found = measures(lonlat_rings(sample.truth, sample.scene))
    assert np.hstack(list(found.values())) == pytest.approx([24, 6, heading], abs=0.05)


def test_an_area_that_would_lose_a_split_is_an_error(tmp_path):
    apron_with(tmp_path, [{"class": "airplane"}] * 9)
    write(tmp_path / "aoi.geojson", features([{}], LEFT))
    far = drawn.METRE @ Affine.translation(5000, 0)
    write_raster(tmp_path / "val/far.tif", noise(0, 100, 100), transform=far)
    write(
        tmp_path / "val/far.geojson",
        features([{"class": "airplane"}], [(505010, 3999950, 505020, 3999960)]),
    )
    with pytest.raises(SpeckDetError, match=r"its val split lies outside.*Add polygons"):
        divide(open_dataset(tmp_path))
    write(tmp_path / "val/aoi.geojson", features([{}], [(505000, 3999900, 505100, 4000000)]))
    assert [sample.path.name for sample in divide(open_dataset(tmp_path)).val] == ["far.tif"]


def test_a_detection_pasted_over_its_label_is_pointed_out(tmp_path):
    write_raster(tmp_path / "scene.tif", drawn.apron(), transform=drawn.METRE)
    boxes = [*drawn.PLANES, np.add(drawn.PLANES[0], 0.7).tolist()]
    write(tmp_path / "scene.geojson", features([{"class": "airplane"}] * 10, boxes))
    assert sets.problems(open_dataset(tmp_path)) == [("warning", "labelled-twice")]
