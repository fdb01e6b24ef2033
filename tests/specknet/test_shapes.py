"""SpeckNet with oriented boxes and points, from labels to an export."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import speckdet
from speckdet.data.dataset import Sample
from speckdet.data.opening import open_dataset
from speckdet.data.options import LabelOptions
from speckdet.export.onnx_file import agree
from speckdet.fitting.objects import TrainingObjects
from speckdet.fitting.point_spacing import point_gaps, point_side
from speckdet.fitting.recipe import fit_nms_threshold
from speckdet.imagery.io.opening import open_scene
from speckdet.inference.backends.onnx_runtime import StoredNetwork
from speckdet.loading.augment import Augmentation
from speckdet.loading.crops import CropSampler
from speckdet.loading.cutting import Crop
from speckdet.loading.image_cache import ImageCache
from speckdet.loading.variety import pasted
from speckdet.modeling.traceable import box_limits
from speckdet.structures import rotated
from speckdet.structures.labels import Labels
from specknet import SpeckLoss
from specknet.decoding import candidates
from specknet.loss import Objects
from specknet.shapes import Oriented, Points
from support.models import QUICK, views
from support.turned import bars, scattered_bars, write_bars


@pytest.fixture(scope="session")
def bar_set(made_once):
    return made_once("bars", lambda folder: write_bars(folder, {"train": 12, "val": 3}))


@pytest.fixture(params=["oriented", "point"])
def shape_run(request, bar_set, made_once):
    settings = [*QUICK, "train.max_iter=100", "dataloader.batch_size=4", "data.find_leaks=False"]
    return request.param, made_once(
        request.param,
        lambda folder: speckdet.train(bar_set, folder, shape=request.param, overrides=settings),
    )


@given(st.integers(0, 10**6), st.floats(-90, 90), st.floats(1, 5))
def test_the_loss_is_the_same_however_a_box_is_written(seed, angle, aspect):
    codes = (
        torch.randn(1, 7, generator=torch.Generator().manual_seed(seed)) / 2 + torch.eye(7)[2] * 2
    )
    forms = [[8 * aspect, 8, angle], [8 * aspect, 8, angle + 180.001], [8, 8 * aspect, angle - 90]]
    losses = Oriented().errors(codes.expand(3, 7), torch.tensor([[0, 0, *form] for form in forms]))
    assert losses.tolist() == pytest.approx([losses[0].item()] * 3, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "width", "angle"),
    [(30, 5, 89.9), (30, 5, -45), (12, 12, 30), (12.1, 12, 45), (4, 2, 0)],
)
def test_the_loss_leads_free_outputs_to_any_box(length, width, angle):
    box, shape = torch.tensor([[21.3, 19, length, width, angle]]), Oriented()
    objects = Objects(box, torch.tensor([0]), torch.tensor([0]), torch.ones(1))
    level = torch.tensor([0.0] * 7 + [-4]).repeat(1, 10, 10, 1).requires_grad_()
    optimizer = torch.optim.Adam([level], 0.1, betas=(0.8, 0.9))
    for rate in np.geomspace(0.2, 0.003, 100):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        sum(SpeckLoss()([level], [4], shape, objects).values()).backward()
        optimizer.step()
    rows, _, _ = candidates(level[0].detach(), 4, shape, torch.tensor(0.5), 99)
    assert rotated.iou(rows, box, torch).min() > 0.93


def test_nms_keeps_ships_side_by_side_and_drops_one_shifted_along():
    step = 0.5**0.5
    rows = torch.tensor(
        [
            [50, 50, 60, 5, 45],
            [50 + 5.5 * step, 50 + 5.5 * step, 60, 5, 45],
            [50 + 9 * step, 50 - 9 * step, 60, 5, 45],
        ]
    )
    scores, limits = torch.tensor([0.9, 0.8, 0.7]), box_limits(100, 100)
    assert Oriented().nms(rows, scores, torch.zeros(3).long(), limits, 0.5).tolist() == [0, 1]
    assert Oriented().nms(rows, scores, torch.arange(3), limits, 0.5).tolist() == [0, 1, 2]


@pytest.mark.parametrize("shape", ["oriented", "point"])
def test_turned_and_flipped_labels_stay_on_their_objects(shape, bar_set):
    samples = open_dataset(bar_set, LabelOptions(shape=shape)).split("train")
    augmentation = Augmentation(scale=0.3, flip_horizontal=0.5, transpose=0.5, rotation=1)
    crops = CropSampler(samples, ImageCache(views(samples), 10), 0, 64, 0.5, 0, augmentation)
    y, x = np.mgrid[:64, :64] + 0.5
    for pixels, labels in map(crops, range(30)):
        for one in map(
            labels.__getitem__, np.flatnonzero(abs(labels.centres - 32).max(axis=1) < 16)
        ):
            near = (pixels[..., 0] > 130) & (
                np.hypot(x - one.centres[0, 0], y - one.centres[0, 1]) < 15
            )
            patch = np.column_stack([x[near], y[near]])
            if shape == "oriented":
                inside = (
                    rotated.iou(
                        np.column_stack([patch, np.tile([1e-3, 1e-3, 0], (len(patch), 1))]),
                        one.grown(0.6).rotated,
                    )
                    > 0
                )
                assert inside.sum() == pytest.approx(one.areas[0], rel=0.2)
            else:
                assert np.hypot(*(patch - one.centres).T).min() < 0.75


def test_a_points_size_follows_the_gaps_between_them():
    grid = np.mgrid[:9, :9].reshape(2, -1).T
    assert [point_side(point_gaps([gap * grid, grid[:0]])) for gap in (1, 10, 500)] == [6, 15, 32]
    assert point_side(point_gaps([grid[:1]] * 3)) == 32


@pytest.mark.trains
def test_it_learns_and_runs_in_every_back_end(shape_run, bar_set, cli, tmp_path):
    shape, run = shape_run
    scores = cli("eval", run, "--data", bar_set, "--output", tmp_path / "scores", "--json").json
    assert scores["shape"] == shape and scores["F1"] > 90 and scores["AP"] > 40
    cli("check", bar_set, "--shape", shape, "--output", tmp_path / "coco", "--no-leak-search")
    again = cli(
        "score",
        tmp_path / "coco/annotations/val.json",
        tmp_path / "scores/detections.json",
        "--shape",
        shape,
        "--json",
    ).json
    assert again["AP"] == pytest.approx(scores["AP"], abs=0.1)

    cli("export", run, "--output", tmp_path / "a.onnx")
    stored, image = speckdet.Detector.load(run, "cpu"), bars(scattered_bars(99, 160), 170, 150)
    exact, exported = (
        speckdet.Detector.load(model, "cpu", False)(image) for model in (run, tmp_path / "a.onnx")
    )
    assert (
        isinstance(stored.network, StoredNetwork) and exact.kind == shape and agree(exact, exported)
    )
    assert len(stored(image)) == pytest.approx(len(exact), abs=2) and len(exact) > 20
    assert stored(np.zeros((40, 40, 3), np.uint8), threshold=1).kind == shape


@pytest.mark.trains
def test_a_model_is_scored_as_a_simpler_shape_on_request(shape_run, bar_set, cli):
    shape, run = shape_run
    assert "within 3 px" in cli("eval", run, "--data", bar_set, "--match-distance", 3).out
    result = cli("eval", run, "--data", bar_set, "--shape=box", status=int(shape == "point"))
    assert ("finds points" if shape == "point" else "scored as upright boxes") in result.err


@pytest.mark.parametrize("config", ["dcedet/lite", "dcn_yolo/lite"])
@pytest.mark.parametrize("shape", ["oriented", "point"])
def test_the_papers_detectors_say_that_they_take_upright_boxes(
    config, shape, bar_set, cli, tmp_path
):
    error = cli(
        "train", config, "--data", bar_set, "--shape", shape, "--output", tmp_path, status=1
    ).err
    assert "takes only upright boxes" in error and "specknet/base" in error


def test_nms_drops_the_repeats_of_thousands_of_oriented_boxes():
    cars = [[x, y, 24, 8, 0] for x in range(20, 1000, 30) for y in range(10, 1000, 10)]
    rows = torch.tensor(cars + [[x + 4, *rest] for x, *rest in cars], dtype=torch.float32)
    scores, classes = torch.linspace(1, 0.1, len(rows)), torch.zeros(len(rows)).long()
    assert len(Oriented().nms(rows, scores, classes, box_limits(1024, 1024), 0.5)) == len(cars)


def test_slanted_neighbours_are_neither_pasted_along_nor_spared():
    rows = np.array([[40 + 7 * k, 40 + 7 * k, 50, 8, 45] for k in (-1, 0, 1)], float)
    image, middle = bars(rows, 80, 80), bars(rows[1:2], 80, 80)[..., 0] > 200
    labels = Labels(rows, ignored=[False, True, False])
    sample = Sample(open_scene(image), 1, "", labels, labels)
    crop = CropSampler([sample], ImageCache(views([sample]), 0), 0, 80, 0, 0, Augmentation())(0)
    assert (crop.pixels[..., 0][middle] > 200).mean() < 0.05
    ground = Crop(np.full((81, 81, 3), 30, np.float32), labels[:0])
    result = pasted(ground, Crop(image, Labels(rows[1:2])), np.random.default_rng(0))
    assert (result.pixels[..., 0] > 130).sum() == pytest.approx(400, rel=0.15)


def test_nms_keeps_nearly_all_points_that_stand_at_random():
    points = np.random.default_rng(0).uniform(0, 1000, (2000, 2))
    gaps = point_gaps([points])
    shape, sides = Points(point_side(gaps)), np.full((1, 2), point_side(gaps))
    threshold = fit_nms_threshold(TrainingObjects(sides, gaps=gaps), 0.5, 0.25)
    rows = shape.targets(torch.tensor(points).float())
    kept = shape.nms(
        rows, torch.rand(2000), torch.zeros(2000).long(), box_limits(1000, 1000), threshold
    )
    assert len(kept) > 0.98 * 2000
