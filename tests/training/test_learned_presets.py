"""The learned modules inside the papers' own systems."""

import json
from pathlib import Path

import pytest
import torch

from qface_torch import Gallery
from qface_torch.nn import LearnedIllumination, QuaternionViews


def test_the_view_front_end_cannot_tell_where_along_a_row_a_thing_is():
    torch.manual_seed(0)
    stage, images = QuaternionViews(), torch.full((3, 3, 66, 55), 0.5)
    thing = torch.rand(3, 8, 8)
    images[0, :, 20:28, 12:20] = images[1, :, 20:28, 32:40] = images[2, :, 40:48, 12:20] = thing
    here, across, below = stage(images)
    assert torch.allclose(here, across, atol=1e-5) and not torch.allclose(here, below, atol=1e-3)


def test_the_illumination_stage_ignores_exposure_and_survives_black():
    torch.manual_seed(0)
    stage, images = LearnedIllumination(), torch.rand(2, 1, 32, 32)
    torch.nn.init.normal_(stage.correction[-1].weight, std=0.1)
    assert torch.allclose(stage(images), stage(images / 8), atol=1e-3)
    assert stage(images * 0).isfinite().all()


@pytest.mark.parametrize(
    ("preset", "stage"),
    [("quaternion_fuzzy_learned", "preprocess"), ("flda_ffnn_learned", "homomorphic")],
)
def test_a_preset_trains_its_stage_through_the_papers_system_and_saves_it(
    preset, stage, qface, folder_of
):
    data = ["dataset=folder", f"dataset.root={folder_of('abc', 4)}", "dataset.detect=never"]
    small = ["episodes.steps=3", "episodes.validation=0", "calibrate=false", "threshold=0"]
    assert qface("train", *data, f"model={preset}", "output_dir=a", *small).code == 0
    trained = getattr(Gallery.load("a/model.qface").model, stage)
    torch.manual_seed(0)
    pairs = zip(trained.parameters(), type(trained)().parameters(), strict=True)
    assert all(ours.any() and not ours.equal(fresh) for ours, fresh in pairs)
    assert json.loads(Path("a/metrics.json").read_text())["rank1"] > 0.8


def test_a_preset_that_lost_its_learned_stage_is_refused(qface):
    done = qface("evaluate", "model=quaternion_fuzzy_learned", "preprocess=equalize")
    assert done.code == 1 and "replace the learned stage" in done.err


def test_a_run_that_kept_its_first_weights_is_not_called_trained(qface, folder_of):
    data = ["dataset=folder", f"dataset.root={folder_of('abcd', 4)}", "dataset.detect=never"]
    still = ["episodes.steps=1", "episodes.learning_rate=1e-30", "calibrate=false", "threshold=0"]
    done = qface("evaluate", "model=quaternion_fuzzy_learned", *data, *still)
    assert "never lowered" in done.err and "trained end to end" not in done.out
