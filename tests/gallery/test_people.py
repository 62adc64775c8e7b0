import copy

import pytest
import torch

from qface_torch import Gallery, QFaceError, QFaceWarning


def test_copies_that_share_templates_grow_apart(orl, gallery_of):
    first = gallery_of(range(4))
    second = copy.copy(first)
    first.enroll("a", orl[5, 0])
    second.enroll("b", orl[6, 0])
    assert first.identify(orl[5, 0])[0].person == "a"
    assert second.identify(orl[6, 0])[0].person == "b"
    assert not torch.equal(first.model.templates[-1], second.model.templates[-1])


def test_renaming_needs_consent_to_join_two_people(orl, gallery_of):
    gallery = gallery_of(range(3))
    gallery.rename("p00", "Zoë")
    assert [gallery.identify(orl[n, 6])[0].best_match for n in range(3)] == ["Zoë", "p01", "p02"]
    with pytest.raises(QFaceError, match="already enrolled"):
        gallery.rename("p01", "Zoë")
    gallery.rename("p01", "Zoë", join=True)
    assert (gallery.people, gallery.identify(orl[1, 6])[0].best_match) == (["Zoë", "p02"], "Zoë")


def test_merged_galleries_answer_as_one_enrolled_at_once(orl, gallery_of, tmp_path):
    gallery = gallery_of([0, 1], photos=3)
    gallery_of([1, 2]).save(other := tmp_path / "other.qface")
    with pytest.raises(QFaceError, match="'p01': already enrolled"):
        gallery.merge(other)
    assert gallery.merge(other, join=True).already == 3
    whole = gallery_of([1, 2])
    whole.enroll("p00", orl[0, :3])
    for probe in orl[:4, 7]:
        assert gallery.identify(probe)[0].score == pytest.approx(
            whole.identify(probe)[0].score, abs=1e-3
        )
    with pytest.raises(QFaceError, match=r"different models \(QFace and Gabor\)"):
        gallery.merge(gallery_of([5], model="gabor"))


def test_a_name_in_other_capitals_gets_a_warning(orl):
    gallery = Gallery("qface")
    gallery.enroll("s04", orl[0, 0])
    with pytest.warns(QFaceWarning, match="'S04' is enrolled as another person than 's04'"):
        gallery.enroll("S04", orl[1, 0])
