"""The two papers' systems give right answers, and the stages that they are made of say so."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from qface_torch import QFaceError, nn
from qface_torch.data.images import frame
from qface_torch.data.orl import read_orl
from qface_torch.models import FldaFfnn, QuaternionFuzzy
from qface_torch.nn.nmf import largest_rank
from qface_torch.research.degradations import degrade
from qface_torch.research.mpik import render_standin

HEADS, VIEWS = 24, 7


def framed(pixels, model):
    return torch.stack([frame(one, model.size) for one in pixels]) / 255


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def heads():
    return [sample.read().pixels for sample in render_standin(HEADS, 128)]


@pytest.fixture(scope="module")
@torch.no_grad()
def wong(heads):
    model, rows = QuaternionFuzzy(), torch.arange(HEADS * VIEWS)
    return model.fit(model.encode(framed(heads, model)), rows // VIEWS, rows % VIEWS)


@pytest.fixture(scope="module")
def orl():
    """Crops, ten of each person in turn."""
    samples = sorted(read_orl(), key=lambda sample: sample.person)
    return framed([sample.read().pixels for sample in samples], FldaFfnn())


@pytest.mark.parametrize("shortlist", [128, 4, None])
def test_an_enrolled_image_is_its_own_persons_best_match_among_near_twins(heads, shortlist):
    model, labels = QuaternionFuzzy(shortlist=shortlist), torch.arange(16) % 8
    twins = framed(heads[3:4], model) + 0.02 * torch.randn(16, 3, *model.size)
    assert model.fit(model.encode(twins), labels)(twins).argmax(1).tolist() == labels.tolist()


@pytest.mark.parametrize("kind", ["clean", "scale 0.9", "scale 1.2", "salt and pepper 0.05"])
def test_degraded_look_alikes_outscore_strangers(heads, wong, kind):
    rows = torch.arange(0, len(heads), 3)
    scores = wong(framed([degrade(heads[row], kind, (0,)) for row in rows], wong))
    strangers = wong.score_without(rows, wong.labels).amax(1)
    assert scores.argmax(1).tolist() == wong.labels[rows].tolist()
    assert (scores.amax(1) > strangers.quantile(0.9)).float().mean() > 0.9


@pytest.mark.parametrize("kind", ["scale 0.9", "scale 1.2"])
def test_a_scale_off_the_grid_is_found_and_a_cut_off_crown_is_not_smeared(heads, wong, kind):
    probes = framed([degrade(one, kind, (0,)) for one in heads[3::VIEWS]], wong)
    peaks = wong.correlator(probes, 8)[0][..., 2].amax(1)
    assert peaks.min() > 0.98
    assert peaks.median() > 0.995


def test_close_and_distant_probes_score_in_a_batch_as_they_do_alone(wong, orl):
    probes = torch.cat([wong.templates[:2], F.interpolate(orl[:2], wong.size)])[[0, 2, 1, 3]]
    measured = wong.correlator(probes, wong.shortlist)[0].any(2).sum(1)
    assert measured.tolist() == [24, 128, 24, 128]
    assert torch.allclose(wong(probes), torch.cat([wong(p[None]) for p in probes]), atol=1e-3)


def test_leaving_a_person_out_is_like_never_enrolling_them(wong):
    kept = wong.labels < HEADS - 1
    without = QuaternionFuzzy().fit(wong.templates[kept], wong.labels[kept], wong.views[kept])
    scores = wong.score_without((~kept).nonzero()[:, 0], wong.labels)
    assert scores[:, -1].isneginf().all()
    # Only D, the mean power spectrum, still holds them.
    assert torch.allclose(scores.amax(1), without.score(wong.templates[~kept]).amax(1), atol=0.05)


def test_checking_several_candidates_tells_strangers_from_friends(orl):
    model, rows = FldaFfnn(network=None), torch.arange(len(orl))
    templates, people = model.encode(orl), rows // 10
    enrolled = (rows % 2 == 0) & (people < 30)
    model.fit(templates[enrolled], people[enrolled])
    best, named = model.score(templates[~enrolled]).max(1)
    known = people[~enrolled] < 30
    right = (named == people[~enrolled]) & (best > best[~known].topk(2).values[1])
    assert right[known].float().mean() >= 0.96


def test_one_candidate_leaves_the_choice_to_the_classifier(orl):
    ranks = []
    for model in (FldaFfnn(network=None, candidates=1), FldaFfnn(network=None, check=None)):
        model.fit(model.encode(orl[:100:10]), torch.arange(10))
        ranks.append(model(orl[1:100:5]).argsort(1).tolist())
    assert ranks[0] == ranks[1]


def test_a_log_distance_is_the_cosine_without_its_ceiling(orl):
    scores = []
    for log_distance in (False, True):
        model = FldaFfnn(network=None, check=None, log_distance=log_distance)
        scores.append(model.fit(model.encode(orl[:50:5]), torch.arange(10) // 2)(orl[:4]))
    assert scores[1].isfinite().all()  # the first probe is enrolled
    assert np.allclose(1 - np.exp(-scores[1].numpy()), scores[0], atol=1e-3)


@pytest.mark.parametrize(("n", "m"), [(7, 180), (4, 4), (1512, 180), (2, 3)])
def test_the_largest_rank_is_the_last_that_saves_numbers(n, m):
    rank = largest_rank(n, m)
    assert rank < n * m / (n + m) <= rank + 1


@pytest.mark.parametrize("make", [QuaternionFuzzy, FldaFfnn])
def test_the_encoder_can_be_exported(make):
    model = make().eval()
    example, other = torch.rand(2, 2, 3, *model.size)
    exported = torch.export.export(model.encoder, (example,)).module()
    assert np.allclose(exported(other), model.encode(other), atol=1e-4)


IMAGES, ROWS = torch.zeros(2, 3, 66, 55), torch.arange(2)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: nn.QuaternionCorrelator()(IMAGES),
        lambda: nn.QuaternionCorrelator().between(IMAGES, ROWS),
        lambda: nn.QuaternionCorrelator().plane(IMAGES[0], 0),
        lambda: nn.MaxProductFuzzy()(torch.ones(1, 2, 3), ROWS[None]),
        lambda: nn.PCA()(torch.ones(2, 3)),
        lambda: nn.FuzzyLDA()(torch.ones(2, 3)),
        lambda: nn.PersonLikeness()(torch.ones(2, 3)),
        lambda: nn.FFNN()(torch.ones(2, 3)),
        lambda: QuaternionFuzzy().score(IMAGES),
        lambda: FldaFfnn().score(IMAGES),
    ],
)
def test_an_unfitted_stage_says_so(ask):
    with pytest.raises(QFaceError, match="call fit first"):
        ask()
