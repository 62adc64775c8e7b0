import math
import warnings

import numpy as np
import pytest
import torch

from qface_torch import Gallery, QFaceWarning
from qface_torch.matching import calibration, misfiles
from qface_torch.matching.tails import Estimator, Impostors
from qface_torch.models import Embedding, QFace
from qface_torch.models.base import Prior
from qface_torch.nn import Homomorphic, OrientedGradients

# How to draw scores, and the share of them above x.
SHAPES = {
    "exponential": (np.random.Generator.standard_exponential, lambda x: math.exp(-x)),
    "gumbel": (np.random.Generator.gumbel, lambda x: 1 - math.exp(-math.exp(-x))),
    "gaussian": (np.random.Generator.standard_normal, lambda x: math.erfc(x / 2**0.5) / 2),
}


def one_each(scores):
    """Impostors who are all different people, and match people who are not among them."""
    people = np.arange(len(scores))
    return Impostors(np.asarray(scores, float), people, people + len(scores))


def point(tail, fpir=0.01):
    return tail.location - tail.scale * math.log(fpir)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("people", [10, 30, 200])
def test_the_tail_gives_about_the_rate_asked_for_whatever_its_shape(shape, people):
    draw, beyond = SHAPES[shape]
    random = np.random.default_rng(0)
    tails = [Estimator().fit(one_each(draw(random, size=people))) for _ in range(100)]
    rate = np.mean([beyond(point(tail)) for tail in tails])
    assert (0.005 if people == 200 else 0) < rate < 0.025


def test_more_frames_of_the_same_people_are_no_more_evidence():
    once = one_each(np.random.default_rng(0).normal(size=12))
    often = Impostors(*(np.repeat(column, [40] + [3] * 11) for column in once))
    prior = Prior(5.0, 1.0)
    assert point(Estimator().fit(often, prior)) == pytest.approx(
        point(Estimator().fit(once, prior)), abs=0.1
    )


def test_a_prior_stands_alone_then_gives_way_but_its_floor_holds():
    scores = np.random.default_rng(0).standard_exponential(5000)
    prior = Prior(3.0, 1.0)
    assert Estimator().fit(one_each(scores[:3]), prior) == (3.0, 1.0)
    assert Estimator().fit(one_each(scores[:3])) is None
    assert point(Estimator().fit(one_each(scores), prior)) == pytest.approx(math.log(100), abs=0.2)
    assert point(Estimator().fit(one_each(scores), prior._replace(floor=6))) == pytest.approx(6)


def test_a_borrowed_prior_eases_the_caution_but_only_down_to_its_floor():
    impostors = one_each([0.1, 0.14, 0.17, 0.2, 0.26])
    alone, bolder = (point(Estimator(caution=c).fit(impostors)) for c in (4, 2))
    between = (alone + bolder) / 2
    for floor, expected in (0, bolder), (between, between), (9, alone):
        tail = Estimator().fit_changed(impostors, Prior(0.1, 0.02, floor))
        assert point(tail) == pytest.approx(expected)
    assert Estimator().fit_changed(one_each([0.1, 0.2]), Prior(0.1, 0.02)) is None


def test_pairs_who_score_like_one_person_are_set_aside():
    clean = one_each(np.random.default_rng(0).normal(size=24))
    pairs = Impostors(
        np.repeat([12.0, 13.0, 14.0], 2), np.arange(100, 106), np.arange(100, 106) ^ 1
    )
    both = Impostors(*map(np.concatenate, zip(clean, pairs, strict=True)))
    assert Estimator().fit(both) == Estimator().fit(clean)


def test_everyone_plays_the_stranger_before_anyone_plays_twice(monkeypatch):
    monkeypatch.setattr(calibration, "SAMPLE", 14)
    labels = torch.tensor([0] * 90 + list(range(1, 11)))
    model = Embedding().fit(torch.rand(100, 8), labels)
    assert labels[calibration.impostor_rows(model)].bincount().tolist() == [4] + [1] * 10


def rates(gallery, orl, people):
    """dir on the last five photos of ``people``, and fpir on everybody else."""
    names = np.array(
        [a[0].person for a in gallery.identify_many(orl[:, 5:].reshape(-1, 112, 92))]
    ).reshape(40, 5)
    strangers = np.delete(names, people, 0)
    return np.mean([names[p] == f"p{p:02}" for p in people]), np.not_equal(strangers, None).mean()


@pytest.mark.parametrize("size", [1, 2, 5, 30])
def test_unknown_can_be_trusted_at_the_default(size, orl, gallery_of):
    groups = [np.random.default_rng(seed).permutation(40)[:size] for seed in range(4)]
    found, false = np.mean([rates(gallery_of(people), orl, people) for people in groups], 0)
    assert found >= (0.85 if size == 30 else 0.6)
    assert false <= 0.05


def test_a_changed_model_with_too_few_people_names_nobody(orl, gallery_of):
    gallery = gallery_of([0, 1], model=QFace(features=OrientedGradients(pooling=5.0)))
    with pytest.warns(QFaceWarning, match="names nobody"):
        (found,) = gallery.identify(orl[0, 0])
    assert (found.person, found.best_match) == (None, "p00")


@pytest.mark.parametrize(
    "change", [{"features": OrientedGradients(pooling=3.0)}, {"preprocess": Homomorphic()}]
)
def test_a_changed_model_still_names_its_people(change, orl, gallery_of, tmp_path):
    gallery = gallery_of(range(20), model=QFace(**change))
    gallery.save(tmp_path / "team.qface")
    loaded = Gallery.load(tmp_path / "team.qface")
    found, false = rates(loaded, orl, range(20))
    assert found >= 0.8
    assert false <= 0.05
    (before,), (after,) = (one.identify(orl[1, 7]) for one in (gallery, loaded))
    assert before.score == pytest.approx(after.score)
    loaded.merge(gallery_of([20], model=QFace(**change)))
    assert len(loaded.people) == 21


@pytest.mark.parametrize("checked_in_full", [200, 20])
def test_a_misfiled_photo_is_named_and_costs_little(checked_in_full, orl, gallery_of, monkeypatch):
    monkeypatch.setattr(calibration, "SAMPLE", checked_in_full)
    monkeypatch.setattr(misfiles, "SUSPECTS", 8)
    clean, gallery = gallery_of(range(10)), gallery_of(range(10))
    with warnings.catch_warnings(action="error"):
        clean.fit()
    gallery.remove("p03", orl[3, 0])
    gallery.enroll("p07", orl[3, 0])
    with pytest.warns(QFaceWarning, match="filed under p07, but looks more like p03"):
        gallery.fit()
    if checked_in_full == 200:  # the small sample is here only to reach the search for suspects
        assert rates(gallery, orl, range(10))[0] >= rates(clean, orl, range(10))[0] - 0.05


def test_a_misfiled_photo_is_named_in_a_tiny_gallery(orl, gallery_of):
    gallery = gallery_of(range(1, 6), photos=2)
    gallery.enroll("p02", orl[1, 2])
    with pytest.warns(QFaceWarning, match="filed under p02, but looks more like p01"):
        gallery.fit()


def test_people_under_two_names_are_named_and_harm_nobody_else(orl, gallery_of):
    clean, gallery = gallery_of(range(15)), gallery_of(range(15))
    for person in range(3, 6):
        gallery.enroll(f"again {person}", list(orl[person, 5:8]))
    with pytest.warns(QFaceWarning) as caught:
        gallery.fit()
    assert [str(warning.message) for warning in caught] == [
        f"again {n} and p{n:02} look like one person, enrolled under two names" for n in (3, 4, 5)
    ]
    others = range(6, 15)
    assert rates(gallery, orl, others)[0] >= rates(clean, orl, others)[0] - 0.02
