import contextlib

import numpy as np
import pytest
from PIL import Image

from qface_torch import Gallery, QFaceError
from qface_torch.models import FldaFfnn


def table(gallery, probes):
    answers = gallery.identify_many(probes, top=99)
    return np.array([[score for _, score in sorted(found[0].candidates)] for found in answers])


def test_a_gallery_that_grew_and_shrank_answers_as_one_enrolled_at_once(orl, gallery_of, tmp_path):
    grown = gallery_of([35, *range(29, 10, -1)], photos=8)
    grown.save(tmp_path / "a.qface")
    grown = Gallery.load(tmp_path / "a.qface")
    for person, number in np.ndindex(11, 8):
        grown.enroll(f"p{person:02}", orl[person, number])
    grown.enroll("p00", orl[36, 0])
    assert (grown.remove("p35"), grown.remove("p00", orl[36, 0])) == (8, 1)
    probes = list(orl[:, 9])
    assert (
        np.abs(table(grown, probes) - table(gallery_of(range(30), photos=8), probes)).max() < 1e-4
    )


def test_removing_a_person_leaves_nothing_of_theirs(orl, gallery_of, tmp_path):
    gallery, file = gallery_of(range(3)), tmp_path / "a.qface"
    gallery.enroll("Secret", list(orl[9, :3]))
    gallery.save(file)
    traces = [
        b"Secret",
        gallery.photos[-1].digest.encode(),
        gallery.model.templates[-1].numpy().tobytes()[-500:],
        gallery.thumbnail(gallery.photos[-1].id),
    ]
    assert all(trace in file.read_bytes() for trace in traces)
    gallery.remove("Secret")
    gallery.save(file)
    assert not any(trace in file.read_bytes() for trace in traces)
    for person in gallery.people:
        gallery.remove(person)
    gallery.save(file)
    Gallery("qface").save(new := tmp_path / "new.qface")
    assert file.stat().st_size == new.stat().st_size
    emptied = Gallery.load(file)
    emptied.enroll("new", list(orl[0, :5]))
    assert emptied.identify(orl[0, 5])[0].best_match == "new"


def test_a_refused_enrolment_changes_nothing(orl, gallery_of):
    gallery = gallery_of([0])
    assert gallery.enroll("p00", list(orl[0, :5])).already == 5
    for images, message in (
        ([orl[1, 0], "missing.png"], "missing.png"),
        ([orl[1, 0], orl[0, 0]], "same photo"),
    ):
        with pytest.raises(QFaceError, match=message):
            gallery.enroll("other", images)
    assert (gallery.people, len(gallery.photos)) == (["p00"], 5)


def test_verify_and_stricter_answers(orl, gallery_of):
    gallery, probe = gallery_of(range(8)), Image.fromarray(orl[2, 7])
    assert (gallery.verify("p02", probe), gallery.verify("p03", probe)) == (True, False)
    (strict,) = gallery.identify(probe, fpir=1e-30)
    assert (strict.person, strict.best_match, strict.threshold) == (None, "p02", 30)
    assert gallery.identify(orl[30, 0], threshold=-9)[0].person is not None
    with pytest.raises(QFaceError, match="nobody called 'p09'"):
        gallery.verify("p09", probe)


def test_a_model_that_must_be_retrained_says_so(orl):
    with pytest.raises(QFaceError, match="must be retrained"):
        Gallery(FldaFfnn()).enroll("a", orl[0, 0])


def test_limits_are_refused_before_any_photo_is_read():
    with pytest.raises(QFaceError, match="at most 5,000 photos"):
        Gallery(FldaFfnn(network=None)).enroll("a", ["missing.png"] * 5001)


def test_removing_a_photo_never_takes_its_namesake(folder_of):
    root, gallery = folder_of(["a", "b"]), Gallery("qface")
    gallery.enroll_all(root)
    (root / "a/1.png").write_text("damaged since")
    assert gallery.remove("a", root / "a/1.png") == 1
    with contextlib.chdir(root / "b"), pytest.raises(QFaceError, match="not one of a's photos"):
        gallery.remove("a", "0.png")


def test_a_gallery_of_crops_refuses_a_scene(orl, gallery_of, scene):
    with pytest.raises(QFaceError, match="holds ready-made crops"):
        gallery_of([0]).enroll("b", scene((orl[1, 0], 200, 100, 2)))


def test_a_manifest_may_not_enrol_its_own_probe(folder_of):
    (file := folder_of(["a"]) / "m.csv").write_text(
        "path,person,split\na/0.png,a,train\na/0.png,a,test"
    )
    with pytest.raises(QFaceError, match="same photo"):
        Gallery("qface").enroll_all(file)


def test_numpys_numbers_are_numbers_and_fpir_can_be_set(orl, gallery_of, tmp_path):
    gallery = gallery_of([0, 1], fpir=np.float32(0.125), min_face=np.int64(30))
    (match,) = gallery.identify(orl[0, 7], fpir=np.float16(0.5), min_face=np.uint8(40))
    assert (gallery.fpir, match.threshold) == (0.125, pytest.approx(np.log10(2)))
    gallery.threshold = np.float32(1)
    assert gallery.fpir is None
    gallery.fpir = np.float64(0.001)
    gallery.save(tmp_path / "a.qface")
    assert Gallery.load(tmp_path / "a.qface").identify(orl[0, 7])[0].threshold == 3
    with pytest.raises(QFaceError, match="fpir must be"):
        gallery.fpir = 5
    with pytest.raises(AttributeError):
        gallery.min_face = 20


def test_fpir_replaces_a_threshold_on_the_raw_scale_too(gallery_of):
    raw, usual = gallery_of(range(4), 2, calibrate=False), gallery_of(range(4), 2)
    raw.threshold = 0.1
    raw.fit()
    raw.fpir = 0.001
    assert raw.threshold == pytest.approx(usual.index.calibration.raw_score(3))


def test_a_score_at_the_threshold_is_not_enough(orl, gallery_of):
    gallery = gallery_of([0, 1])
    score = gallery.identify(orl[0, 7])[0].score
    limits = score, np.nextafter(score, -np.inf)
    assert [gallery.identify(orl[0, 7], threshold=t)[0].person for t in limits] == [None, "p00"]
