import itertools

import cv2
import pytest

from qface_torch import QFaceError, QFaceWarning

STRANGER = 30


def times(result):
    return [float(photo.name.rpartition("#t=")[2]) for photo in result.added]


def test_a_clip_gives_a_few_sharp_different_frames_once(empty, shot, film, tmp_path):
    sharp = [shot(("Di", photo, 100)) for photo in (0, 2, 5)]
    blurred = sharp[0].copy()
    blurred[30:130, 105:187] = cv2.GaussianBlur(blurred[30:130, 105:187], (0, 0), 3)
    frames = []
    for pose, following in itertools.pairwise([blurred, *sharp, sharp[-1]]):  # a second each
        frames += [pose] * 8 + [pose // 2 + following // 2] * 2
    clip = film(tmp_path / "di.mp4", frames)
    gallery = empty()
    chosen = times(gallery.enroll("Di", clip))
    held = [int(time) for time in chosen if time % 1 < 0.75]
    assert len(chosen) <= 5 and 0 not in held
    assert 2 <= len(held) == len(set(held))
    again = gallery.enroll("Di", [clip, shot(("Di", 1, 100))])
    assert (len(again.added), again.already) == (1, len(chosen))


def test_a_frame_like_two_people_does_not_enrol_the_passer_by(empty, shot, film, tmp_path):
    own, other = shot(("Ada", 0, 100)), shot((STRANGER, 0, 100))
    clip = film(tmp_path / "ada.mp4", [own] * 34 + [own // 2 + other // 2] * 2 + [other] * 6)
    gallery = empty()
    assert max(times(gallery.enroll("Ada", clip))) < 3.6
    assert [gallery.identify(frame)[0].person for frame in (own, other)] == ["Ada", None]


@pytest.mark.parametrize("together", [True, False])
def test_a_clip_of_two_people_needs_largest(empty, shot, film, tmp_path, together):
    if together:
        frames = [shot(("Ada", 0, 150), (STRANGER, 0, 10))] * 10
    else:
        frames = [shot((STRANGER, 0, 100))] * 8 + [shot(("Ada", 0, 100))] * 12
    clip = film(tmp_path / "two.mp4", frames)
    gallery = empty()
    with pytest.raises(QFaceError, match=r"two\.mp4: shows several people"):
        gallery.enroll("Ada", clip)
    assert gallery.people == []
    gallery.enroll("Ada", clip, largest=True)
    answers = [gallery.identify(shot((who, 0, 100)))[0].person for who in ("Ada", STRANGER)]
    assert answers == ["Ada", None]


def test_a_cut_off_clip_gives_what_it_has(empty, shot, film, tmp_path):
    clip = film(tmp_path / "ada.mkv", [shot(("Ada", 0, 100 + n)) for n in range(40)])
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    with pytest.warns(QFaceWarning, match="is cut off"):
        assert empty().enroll("Ada", clip).added


def test_a_clip_with_no_face_is_refused(empty, shot, film, tmp_path):
    with pytest.raises(QFaceError, match="no face was found"):
        empty().enroll("Ada", film(tmp_path / "dark.mp4", [shot()] * 5))
