import math
import weakref

import numpy as np
import pytest
import torch

from qface_torch import Gallery, QFaceError
from qface_torch.recognition import Pipeline
from qface_torch.video.evidence import Pool, Scored, Tries
from qface_torch.video.shots import Shot

STRANGER = 30


def test_a_moving_face_is_one_appearance_and_is_seldom_encoded(team, shot, monkeypatch):
    calls = []
    encode = Pipeline.encode
    monkeypatch.setattr(Pipeline, "encode", lambda *given: calls.append(1) or encode(*given))
    frames = [shot()] * 6 + [shot(("Ada", 0, 20 + 4 * n)) for n in range(60)] + [shot()] * 9
    (seen,) = team.watch(frames)
    assert (seen.person, seen.status, seen.best_match) == ("Ada", "match", "Ada")
    assert (seen.start, seen.end, seen.frames) == (0.2, round(65 / 30, 3), 60)
    assert seen.score > seen.threshold and not seen.ongoing
    assert len(calls) <= 6


@pytest.mark.parametrize(
    ("first", "second"), [("Ada", "Bo"), ("Ada", STRANGER), (STRANGER, "Ada"), (STRANGER, 33)]
)
def test_no_name_passes_to_a_face_in_the_same_place(team, shot, first, second):
    frames = [shot((who, 0, 100)) for who in (first, second, first) for _ in range(31)]
    seen = sorted(team.watch(frames), key=lambda one: one.start)
    expected = [who if isinstance(who, str) else None for who in (first, second, first)]
    assert [one.person for one in seen] == expected
    for part, one in enumerate(seen):
        assert 31 * part <= round(30 * one.start) <= 31 * part + 6
        assert round(30 * one.end) == 31 * part + 30


@pytest.mark.parametrize("backward", [False, True])
def test_no_name_passes_through_a_slow_dissolve(team, shot, backward):
    ada, stranger = shot(("Ada", 0, 100)), shot((STRANGER, 0, 100))
    shares = [0] * 10 + list(np.linspace(0, 1, 40)) + [1] * 40
    frames = [((1 - share) * ada + share * stranger).astype(np.uint8) for share in shares]
    seen = list(team.watch(frames[::-1] if backward else frames, fps=10))
    (named,) = [one for one in seen if one.person]
    assert named.person == "Ada" and len(seen) > 1
    assert named.start > 4 if backward else named.end < 5


def test_a_lookalike_does_not_keep_a_name_that_they_would_not_get(team, shot):
    ada, other = shot(("Ada", 0, 100)), shot((STRANGER, 0, 100))
    lookalike = (0.55 * ada + 0.45 * other).astype(np.uint8)
    threshold = team.identify(lookalike)[0].score + 0.1
    seen = list(team.watch([ada] * 10 + [lookalike] * 10, fps=10, threshold=threshold))
    assert [(one.person, one.end) for one in seen] == [("Ada", 0.9), (None, 1.9)]


def test_people_who_cross_keep_their_own_answers(team, shot):
    frames = [shot((STRANGER, 0, 300 - 6 * n), ("Ada", 0, 6 * n)) for n in range(50)]
    seen = sorted(team.watch(frames), key=lambda one: one.box)
    assert [(one.person, one.start) for one in seen] == [("Ada", 0), (None, 0)]
    assert all(one.frames > 40 for one in seen)  # both were followed well past the crossing


def test_an_appearance_does_not_span_another_scene(team, shot, spans):
    here = [shot(("Bo", 0, 100))] * 6
    elsewhere = [np.full_like(here[0], 200)] * 6
    assert spans(team.watch(here + elsewhere + here, fps=10)) == [("Bo", 0, 0.5), ("Bo", 1.2, 1.7)]


def test_a_short_absence_is_bridged_and_a_long_one_is_not(team, shot, spans):
    here, away = [shot(("Bo", 0, 100))] * 10, [shot()] * 10
    seen = team.watch(here + away[:6] + here + 3 * away + here, fps=10)
    assert spans(seen) == [("Bo", 0, 2.5), ("Bo", 5.6, 6.5)]


@pytest.mark.parametrize(("who", "person"), [("Ada", "Ada"), (STRANGER, None)])
def test_a_live_answer_comes_once_and_within_half_a_second(team, shot, who, person):
    given = []

    def camera():
        for number in range(100):
            given.append(number)
            yield shot((who, 0, 100)) if number >= 7 else shot()

    answers = team.watch(camera())
    seen = next(answers)
    assert seen.person == person and seen.ongoing
    assert len(given) - 7 <= 15
    assert list(answers) == []
    assert (seen.end, seen.ongoing) == (3.3, False)


def test_a_face_that_stays_is_no_likelier_to_be_named_than_a_photo(team):
    """Independent shots, each a fresh chance, whose scores follow the calibration's own law."""
    random = np.random.default_rng(0)
    snapshot = team.snapshot(fpir=0.1)
    named = 0
    for _ in range(50):
        evidence = Pool(snapshot, 0.5, Tries())
        scores = torch.full((30, len(team.people)), -9.0)
        scores[:, 0] = torch.from_numpy(random.exponential(1 / math.log(10), 30))
        for second, row in enumerate(scores):
            pose = random.uniform(0, 2)
            shot = Shot(None, np.array([math.cos(pose), math.sin(pose)]), 0, random.uniform(0.5, 1))
            evidence.add(Scored(shot, row, None), second)
        named += evidence.person is not None
    assert named <= 0.1 * 50  # naming on any one shot would name nearly all


def test_the_threshold_is_the_gallerys_or_the_callers(team, shot):
    frames = [shot(("Ada", 0, 100))] * 12
    (seen,) = team.watch(frames, threshold=99)
    assert (seen.person, seen.best_match, seen.threshold) == (None, "Ada", 99)
    assert next(team.watch(frames, fpir=0.001)).threshold == pytest.approx(3)


def test_nothing_piles_up_as_people_come_and_go(team, shot, monkeypatch):
    frames = [shot(("Ada", 0, 100))] * 2 + [shot((STRANGER, 0, 100))] * 2 + [shot()] * 3
    frames += [shot(("Bo", 0, 100))] * 25
    held = []
    align = Pipeline.align

    def watched(pipeline, picture, face):
        crop = align(pipeline, picture, face)
        held.extend(map(weakref.ref, (picture.pixels, crop.pixels)))
        return crop

    def camera():
        for frame in frames * 3:
            yield frame.copy()
            assert sum(ref() is not None for ref in held) < 20

    monkeypatch.setattr(Pipeline, "align", watched)
    assert sum(1 for _ in team.watch(camera(), fps=1)) == 9
    assert len(held) > 150


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (b"bytes", {}, "must be a path"),
        (None, {}, "must be a path"),
        (-1, {}, "no such camera"),
        ([], {"fps": 0}, "fps must be"),
        ([], {"reconnect": math.nan}, "reconnect must be"),
        ([], {"fpir": 2}, "fpir must be"),
        ("no-such.mp4", {}, "no such file"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(team, source, options, message):
    with pytest.raises(QFaceError, match=message):
        team.watch(source, **options)


def test_sface_tells_faces_apart_in_one_place(weights, shot):
    gallery = Gallery("sface")
    gallery.enroll("Ada", [shot(("Ada", photo, 100)) for photo in range(3)])
    frames = [shot((who, 6, 100)) for who in ("Ada", STRANGER, "Ada") for _ in range(10)]
    assert [one.person for one in gallery.watch(frames, fps=10)] == ["Ada", None, "Ada"]
