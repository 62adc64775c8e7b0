import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from qface_torch.research.evaluation.paired import Difference, paired_difference, sign_flip_p
from qface_torch.research.evaluation.scores import Outcome

PEOPLE, PHOTOS, PROBED, REPEATS = 20, 6, 3, 4


def probe(person, photo, right, repeat=0, enrolled=True):
    status = "match" if right == enrolled else "unknown"
    rank = 2 - right if enrolled else None
    path = f"{person}/{photo}"
    return Outcome(repeat, path, str(person), "", enrolled, status, 0, score=1, true_rank=rank)


def two_runs(random, advantage=0.0):
    """Each model finds its own people and photos hard, and the repeats' splits overlap."""
    probed = random.random((REPEATS, PEOPLE, PHOTOS)).argsort(2)[..., :PROBED]
    shared = random.normal(size=(PEOPLE, 1)) + random.normal(size=(PEOPLE, PHOTOS))
    runs = []
    for skill in (1 + advantage, 1):
        own = random.normal(size=(PEOPLE, 1)) + random.normal(size=(PEOPLE, PHOTOS))
        right = skill + shared + own + random.normal(0, 0.5, (REPEATS, PEOPLE, PHOTOS)) > 0
        runs.append(
            [
                probe(person, photo, bool(right[repeat, person, photo]), repeat)
                for (repeat, person, _), photo in np.ndenumerate(probed)
            ]
        )
    return runs


def test_four_people_gained_are_weak_evidence_and_one_person_is_none():
    def difference(gained):
        photos = list(itertools.product(range(40), range(5)))
        run = [probe(*photo, True) for photo in photos]
        return paired_difference(run, [probe(*p, p not in gained) for p in photos], "rank1")

    assert difference([(person, 0) for person in range(4)]) == Difference(0.02, 4, 0, 0.125)
    assert difference([(0, photo) for photo in range(4)]) == Difference(0.02, 4, 0, 1)
    assert str(difference([])) == "+0.0 (0 gained, 0 lost, p = 1.000)"
    assert str(difference([(person, 0) for person in range(40)])).endswith("p < 0.001)")


def test_asking_about_the_same_photos_again_adds_no_evidence():
    run, baseline = (
        [probe(person, 0, right, repeat) for repeat in range(10) for person in range(4)]
        for right in (True, False)
    )
    assert paired_difference(run, baseline, "rank1") == Difference(1, 40, 0, 0.125)
    assert paired_difference(run, baseline[1:], "rank1") is None
    assert paired_difference(run, baseline, "fpir") is None


def test_a_stranger_no_longer_named_is_gained_and_a_tuned_threshold_gets_no_p():
    run, baseline = (
        [probe("ann", 0, True), probe("eve", 0, right, enrolled=False)] for right in (True, False)
    )
    assert paired_difference(run, baseline, "fpir") == Difference(-1, 1, 0, 1)
    assert paired_difference(run, baseline, "dir_at_1pct_fpir").p is None


@given(st.lists(st.integers(-9, 9), max_size=10))
def test_p_is_the_share_of_all_sign_flips_that_are_as_extreme(gains):
    totals = [np.dot(signs, gains) for signs in itertools.product((-1, 1), repeat=len(gains))]
    assert sign_flip_p(gains) == pytest.approx(np.mean(np.abs(totals) >= abs(sum(gains))))


@pytest.mark.parametrize(("gained", "lost"), [(4, 0), (3, 9), (7, 7), (1600, 1400)])
def test_with_one_probe_a_person_it_is_mcnemars_exact_test(gained, lost):
    expected = stats.binomtest(gained, gained + lost).pvalue
    assert sign_flip_p([1] * gained + [-1] * lost) == pytest.approx(expected)


def test_equal_models_are_seldom_called_different_and_a_better_one_usually_is():
    random = np.random.default_rng(0)
    equal = [paired_difference(*two_runs(random), "rank1") for _ in range(600)]
    assert np.mean([d.p <= 0.05 for d in equal]) <= 0.05
    # The simulation is hard enough: a test that takes probes as independent fails it.
    by_probe = [sign_flip_p([1] * d.gained + [-1] * d.lost) for d in equal]
    assert np.mean(np.array(by_probe) <= 0.05) > 0.25
    better = [paired_difference(*two_runs(random, advantage=2), "rank1") for _ in range(50)]
    assert np.mean([d.p <= 0.05 for d in better]) > 0.8
