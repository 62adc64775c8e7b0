import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import metrics as sk

from qface_torch.data.samples import Sample
from qface_torch.nn.fuzzy import decide
from qface_torch.research.evaluation import metrics
from qface_torch.research.evaluation.probing import Scored, _outcome
from qface_torch.research.evaluation.scores import Outcome, read_scores, write_scores

PEOPLE = list("abcde")


def simulated(seed, known=60, strangers=230):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(known) % 5, np.full(strangers, -1)]
    scores = torch.tensor(
        random.normal(size=(len(labels), 5)) + 2 * (labels[:, None] == np.arange(5))
    )
    outcomes = [
        _outcome(
            Sample("", "x", str(i)),
            0,
            1.5,
            PEOPLE,
            None if label < 0 else label,
            Scored(row, row, [*PEOPLE, None][decide(row, 1.5)]),
        )
        for i, (label, row) in enumerate(zip(labels.tolist(), scores, strict=True))
    ]
    return outcomes, scores.numpy(), labels


@given(st.integers(0, 999))
def test_rates_and_curves_agree_with_scikit_learn(seed):
    outcomes, scores, labels = simulated(seed)
    known, answers = labels >= 0, np.where(scores.max(1) > 1.5, scores.argmax(1), -1)
    bar = np.sort(scores[~known].max(1))[-3]  # ⌊230 / 100⌋ + 1
    expected = {
        "rank1": sk.accuracy_score(labels[known], scores[known].argmax(1)),
        "accuracy": sk.accuracy_score(labels, answers),
        "dir": sk.recall_score(labels, answers, labels=range(5), average="micro"),
        "fpir": 1 - sk.recall_score(~known, answers < 0),
        "dir_at_1pct_fpir": ((scores.argmax(1) == labels) & (scores.max(1) > bar))[known].mean(),
    }
    assert {rate: metrics.mean_rate(outcomes, rate) for rate in expected} == pytest.approx(expected)
    top = [sk.top_k_accuracy_score(labels[known], scores[known], k=k) for k in (1, 2, 3)]
    assert np.allclose(metrics.cmc(outcomes, 3), top)
    assert metrics.rates_at(outcomes, np.array([1.5]))["accuracy"][0] == pytest.approx(
        expected["accuracy"]
    )
    genuine, impostor = metrics.genuine_and_impostor(outcomes)
    truth = np.r_[np.ones(len(genuine)), np.zeros(len(impostor))]
    theirs = sk.roc_curve(truth, np.r_[genuine, impostor], drop_intermediate=False)
    assert np.allclose(metrics.roc(genuine, impostor), theirs[:2])
    crossing = optimize.brentq(lambda x: 1 - x - np.interp(x, *theirs[:2]), 0, 1)
    assert metrics.equal_error_rate(outcomes) == pytest.approx(crossing)
    ours = set(zip(*np.round(metrics.det_curve(outcomes), 9), strict=True))
    assert (
        set(zip(*np.round(sk.det_curve(truth, np.r_[genuine, impostor])[:2], 9), strict=True))
        <= ours
    )
    at = metrics.rates_at(outcomes, np.array([1.5]))
    assert [at[rate][0] for rate in ("dir", "fpir", "misnamed", "turned_away")] == pytest.approx(
        [
            expected["dir"],
            expected["fpir"],
            ((answers >= 0) & (answers != labels))[known].mean(),
            (answers[known] < 0).mean(),
        ]
    )


def test_intervals_agree_with_scipy():
    outcomes, *_ = simulated(1, 400, 0)
    hits = sum(o.true_rank == 1 for o in outcomes)
    wilson = stats.binomtest(hits, 400).proportion_ci(method="wilson")
    assert metrics.interval(outcomes, "rank1") == pytest.approx(wilson)


def test_a_probe_with_no_face_is_a_miss_and_an_empty_rate_is_null():
    outcomes = [
        Outcome(0, "a", "a", "", True, "no_face", 2),
        Outcome(0, "b", "b", "", True, "match", 2, "b", "b", 3, 1, 3),
    ]
    assert [metrics.mean_rate(outcomes, rate) for rate in metrics.RATES] == [
        0.5,
        0.5,
        0.5,
        None,
        None,
    ]


def test_scores_survive_their_file(tmp_path):
    outcomes = simulated(0)[0]
    write_scores(tmp_path / "scores.csv", outcomes)
    assert read_scores(tmp_path / "scores.csv") == outcomes
