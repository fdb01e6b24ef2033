import numpy as np
import pytest

import speckdet
from speckdet.evaluation.corruptions import CORRUPTIONS, stripe_noise
from support.colours import colour_run
from support.datasets import noise


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize("bands", [3, 5])
def test_each_strength_changes_more_than_the_last(name, bands):
    corruption, strengths = CORRUPTIONS[name]
    image = noise(0, bands=bands).astype(np.float32)
    changes = [
        abs(corruption(image, s, np.random.default_rng(0)) - image).mean() for s in strengths
    ]
    assert 0 < changes[0] < changes[1] < changes[2]


def test_stripes_run_down_the_columns():
    stripes = stripe_noise(np.zeros((20, 2000, 3)), 10, np.random.default_rng(0))
    assert np.ptp(stripes, axis=(0, 2)).max() == 0
    assert stripes.std() == pytest.approx(10, rel=0.05)


def test_eval_scores_each(cli, runs, scenes, tmp_path):
    arguments = ["eval", runs("dcn_yolo/lite"), "--data", scenes, "--json"]
    metrics = cli(*arguments, "--corruptions", "--output", tmp_path).json
    rows = {(row["corruption"], row["strength"]): row["AP"] for row in metrics.pop("corruptions")}
    assert metrics == cli(*arguments).json
    assert len(rows) == 12
    assert rows["blur", 2] < rows["blur", 0.5] and rows["fog", 1.4] < metrics["AP"]
    assert "stripe noise" in (tmp_path / "report.html").read_text()


@pytest.mark.trains
@pytest.mark.parametrize("order", ["RGB", "BGR"])
def test_corruptions_keep_a_models_channel_order(order, made_once):
    """Under the mildest corruption, a model scores about as it does on clean images."""
    scores = speckdet.evaluate(*colour_run(made_once, order), corruptions=True)
    assert scores["AP50"] > 60
    assert max(row["AP50"] for row in scores["corruptions"]) > scores["AP50"] - 15
