import csv
import io
import warnings

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from qface_torch import Gallery, QFaceWarning
from qface_torch.data.images import Picture
from qface_torch.data.samples import Sample
from qface_torch.detection import Face, quality
from qface_torch.matching import neighbours, trials
from qface_torch.models import Embedding
from qface_torch.store.faces import FaceRecord, NewFace

pytestmark = pytest.mark.filterwarnings("ignore::qface_torch.QFaceWarning")


def gallery_from(rows):
    """Each row is the name that a vector is filed under, and the number of whose it really is."""
    centres = F.normalize(torch.randn(1000, 128))[[truth for _, truth in rows]]
    vectors = F.normalize(centres + 0.05 * torch.randn(len(rows), 128))
    photos = [FaceRecord(name, f"{row}.jpg", f"{row:015x}") for row, (name, _) in enumerate(rows)]
    gallery = Gallery(Embedding(16, 16, pool="mean"))
    gallery.enroll_templates(list(map(NewFace, photos)), vectors)
    return gallery


def found(report):
    return {finding[:4] for finding in report.findings if finding.kind != "few_photos"}


@pytest.mark.parametrize("every_photo", [5000, 50])
def test_planted_faults_are_found_and_nothing_else(monkeypatch, every_photo):
    monkeypatch.setattr(trials, "EVERY_PHOTO", every_photo)
    monkeypatch.setattr(trials, "SAMPLE", 60)
    monkeypatch.setattr(trials, "SUSPECTS", 12)
    rows = [(f"p{person}", person) for person in range(100) for _ in range(3)]
    rows += [("p1", 2), ("p3", 500), ("twice", 4), ("pair", 600), ("pair", 5)]
    report = gallery_from(rows).check()
    assert found(report) == {
        ("misfiled", "p1", "300.jpg", "p2"),
        ("misfiled", "p3", "301.jpg", None),
        ("duplicate", "p4", None, "twice"),
        ("misfiled", "pair", "304.jpg", "p5"),
    }
    assert all(finding.message and finding.advice for finding in report.findings)
    assert report.findings[0].kind == "misfiled" and report.named > 0.9


def test_people_who_are_mixed_up_are_not_also_told_to_enrol_more():
    rows = [(f"p{person}", person) for person in range(30) for _ in range(3)]
    report = gallery_from([*rows, *[("twice", 4)] * 3]).check()
    assert [finding.kind for finding in report.findings] == ["duplicate"]


def test_the_estimate_is_what_leaving_each_photo_out_gives(gallery_of, orl):
    gallery = gallery_of(range(1, 9), 3)
    report = gallery.check()
    named = []
    for person in range(1, 9):
        for photo in orl[person, :3]:
            gallery.remove(f"p{person:02}", photo)
            named.append(gallery.identify(photo)[0].person == f"p{person:02}")
            gallery.enroll(f"p{person:02}", photo)
    assert (report.tried, found(report)) == (24, set())
    assert report.named == pytest.approx(np.mean(named), abs=0.13)


@pytest.mark.parametrize("model", ["qface", "colour_pca"])
@pytest.mark.parametrize("people, photos", [(1, 1), (1, 3), (2, 1), (5, 2)])
def test_tiny_galleries_are_checked(gallery_of, model, people, photos):
    report = gallery_of(range(people), photos, model).check()
    assert (report.people, report.photos) == (people, people * photos)
    assert (report.named is None) == (photos == 1)
    assert photos > 1 or [f.kind for f in report.findings] == ["few_photos"] * people


def test_closest_products_agree_with_the_whole_table(monkeypatch):
    monkeypatch.setattr(neighbours, "TILE", 16)
    vectors = torch.randn(50, 8)
    table = (vectors @ vectors.T).fill_diagonal_(-torch.inf)
    torch.testing.assert_close(neighbours.closest_products(vectors), table.amax(1))
    assert torch.equal(neighbours.nearest(vectors, 3), table.topk(3).indices)


def test_poor_photos_are_warned_of_and_remembered_without_them(qface, orl, tmp_path):
    poor = {
        "small": cv2.resize(orl[0, 1], (23, 28), interpolation=cv2.INTER_AREA),
        "dark": orl[0, 2] // 5,
        "blurred": cv2.GaussianBlur(orl[0, 3], (0, 0), 3),
    }
    gallery = Gallery("qface")
    gallery.enroll("Ada", orl[0, 0])
    for flaw, pixels in poor.items():
        with pytest.warns(QFaceWarning, match=f"{flaw}.png: the face"):
            gallery.enroll_samples([Sample(pixels, "Ada", f"{flaw}.png")])
    gallery.save(tmp_path / "team.qface")
    expected = {(flaw, f"{flaw}.png") for flaw in poor}
    report = qface("check", "team.qface", "--format", "json").json()
    assert {(f["kind"], f["photo"]) for f in report["findings"]} >= expected
    rows = csv.DictReader(io.StringIO(qface("check", "team.qface", "--format", "csv").out))
    assert {(row["kind"], row["photo"]) for row in rows} >= expected
    assert "Enrol a photo that is in focus." in qface("check", "team.qface").out


def test_a_dark_face_is_found_though_its_crop_is_brightened(weights, orl):
    added = Gallery("sface").enroll("Ada", [orl[0, 0], orl[0, 2] // 5]).added
    assert [photo.flaws for photo in added] == ["", "dark"]


@pytest.mark.parametrize("side", [0.2, 1, 2])
def test_a_speck_of_a_box_is_judged_too(side):
    picture = Picture(np.full((50, 50, 3), 200, np.uint8))
    assert not quality.is_dark(picture, Face(5, 5, side, side))


def test_ordinary_photos_pass_and_poor_ones_do_not_flood(orl):
    with warnings.catch_warnings(action="error"):
        added = Gallery("qface").enroll("all", orl.reshape(400, *orl.shape[2:])).added
    assert not any(photo.flaws for photo in added)
    with pytest.warns(QFaceWarning) as caught:
        Gallery("qface").enroll("Ada", orl[0] // 6)
    assert len(caught) == 4 and "7 more photos are poor (7 dark)" in str(caught[-1].message)


def test_a_profile_is_a_flaw_unless_its_view_was_stated():
    def flaws(eyes, posed):
        landmarks = ((40, 50), (40 + eyes, 50), (30, 70), (42, 90), (38 + eyes, 90))
        return quality.flaws_of(Face(0, 0, 90, 90, landmarks=landmarks), False, 1.0, posed)

    assert [flaws(36, False), flaws(9, False), flaws(9, True)] == ["", "turned", ""]
