"""The tasks of Label Studio, and the groups of labelme."""

import pytest

from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from support import as_user

SIZE = {"original_width": 400, "original_height": 300}


def box(x):
    return {"x": x, "y": 10, "width": 5, "height": 8, "rectanglelabels": ["car"], **SIZE}


def export(folder, images, tasks):
    for seed, name in enumerate(images):
        as_user.picture(folder / name, as_user.noise(seed))
    as_user.text(folder / "export.json", tasks)
    return folder


def per_image(folder, **options):
    samples = open_dataset(folder, LabelOptions(**options)).split("train")
    return {sample.path.stem: len(sample.labels) for sample in samples}


@pytest.mark.parametrize(
    "fields", [{}, {"annotator": "", "annotation_id": None}], ids=["no fields", "empty fields"]
)
def test_a_task_that_nobody_annotated_is_left_out(tmp_path, fields):
    tasks = [
        {"image": "a.jpg", "id": 1, "annotator": 1, "annotation_id": 1, "label": [box(10)]},
        {"image": "empty.jpg", "id": 2, "annotator": 1, "annotation_id": 2},
        {"image": "waiting.jpg", "id": 3, **fields},
    ]
    export(tmp_path, [task["image"] for task in tasks], tasks)
    # Scoring and resuming ask no questions, and must not take it for empty either.
    assert per_image(tmp_path) == per_image(tmp_path, ask=False) == {"a": 1, "empty": 0}
    assert per_image(tmp_path, unlabelled="empty") == {"a": 1, "empty": 0, "waiting": 0}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("is_dated", [True, False])
def test_a_tasks_latest_annotation_is_read(tmp_path, order, is_dated):
    rows = [
        {"image": "a.jpg", "id": 1, "label": [box(11), box(50)], "annotation_id": 10},
        {"image": "a.jpg", "id": 1, "label": [box(10)], "annotation_id": 9},
    ]
    if is_dated:
        rows[0] |= {"updated_at": "2024-01-02T09:00:00Z", "annotation_id": 2}
        rows[1] |= {"updated_at": "2024-01-01T09:00:00Z"}
    assert per_image(export(tmp_path, ["a.jpg"], rows[::order])) == {"a": 2}


def test_each_image_of_a_task_keeps_its_own_shapes(tmp_path):
    def two_images(*tags):
        results = [
            {"id": str(n), "to_name": tag, "value": box(10 + 20 * n), **SIZE}
            for n, tag in enumerate(tags)
        ]
        images = {"image1": "colour.jpg", "image2": "thermal.jpg"}
        task = {"data": images, "annotations": [{"result": results}]}
        return export(tmp_path, images.values(), [task])

    assert per_image(two_images("image1", "image2", "image2")) == {"colour": 1, "thermal": 2}
    assert per_image(two_images("image2")) == {"thermal": 1}
    assert "several images, colour.jpg and thermal.jpg" in as_user.checked(two_images("left"))[1]


@pytest.mark.parametrize("name", ["Flight_3_12.JPG", "Flight 3 (12).JPG", "Flight #3, 12.JPG"])
def test_an_image_that_was_renamed_on_upload_is_found(tmp_path, name):
    upload = "/data/upload/1/0a1b2c3d-Flight_3_12.JPG"
    task = {"image": upload, "id": 1, "annotation_id": 1, "label": [box(10)]}
    assert list(per_image(export(tmp_path, [name], [task])).values()) == [1]


@pytest.mark.parametrize(
    ("groups", "labels", "boxes"),
    [
        ((0, 0), "aa", [[10, 10, 30, 20]]),
        ((1, 2), "aa", [[10, 10, 18, 20], [22, 10, 30, 20]]),
        ((1, 1), "ab", [[10, 10, 18, 20], [22, 10, 30, 20]]),
        ((None, None), "aa", [[10, 10, 18, 20], [22, 10, 30, 20]]),
    ],
)
def test_labelme_shapes_of_one_group_and_label_are_one_object(tmp_path, groups, labels, boxes):
    as_user.picture(tmp_path / "a.jpg", as_user.noise())
    shapes = [
        {"shape_type": "polygon", "points": [[10, 10], [18, 10], [18, 20]]},
        {"shape_type": "rectangle", "points": [[30, 10], [22, 20]]},
    ]
    for shape, group, label in zip(shapes, groups, labels):
        shape |= {"group_id": group, "label": label}
    as_user.text(tmp_path / "a.json", {"shapes": shapes, "imagePath": "a.jpg"})
    assert open_dataset(tmp_path).split("train")[0].labels.boxes.tolist() == boxes
