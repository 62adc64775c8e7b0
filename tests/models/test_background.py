"""Faces that SFace crowds together: babies', blurred ones, and those with an edge in view."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.covariance import EmpiricalCovariance

from benchmarks import background as rebuilding
from qface_torch import Gallery, QFaceWarning, group, models, nn, same
from qface_torch.basics.errors import PoorPhotoWarning
from qface_torch.data.samples import Sample
from qface_torch.detection import LandmarkAligner
from qface_torch.detection.landmarks import tight_face
from qface_torch.gallery.comparer import comparer_for
from qface_torch.nn import background


def blurred(pixels):
    return cv2.GaussianBlur(pixels, (0, 0), 5)


def crowded_vectors(count):
    """Unit vectors near the background's tightest cluster."""
    with np.load(background.FILE) as stored:
        means = torch.from_numpy(stored["means"]).float()
    return F.normalize(means[means.norm(dim=1).argmax()] + 0.04 * torch.randn(count, 128))


def test_the_shipped_background_is_small_credited_and_of_many_people():
    with np.load(background.FILE) as stored:
        assert set(stored) == {"means", "axes", "rest", "square", "slope", "people", "credit"}
        assert stored["people"].min() >= rebuilding.FEWEST_PEOPLE
        assert "FairFace" in str(stored["credit"]) and "CC BY 4.0" in str(stored["credit"])
    assert background.FILE.stat().st_size < 250_000


def test_a_clusters_reach_is_its_members_mean_cosine_and_spread():
    members = F.normalize(1 + torch.randn(2000, 10) @ torch.randn(10, 128) / 3)
    clusters, sizes = rebuilding.fit(members, np.arange(2000), count=1)
    probes = F.normalize(members[:20] + 0.05 * torch.randn(20, 128))
    fitted = EmpiricalCovariance().fit(members.numpy())
    spreads = np.sqrt(np.einsum("ni,ij,nj->n", probes, fitted.covariance_, probes))
    expected = probes.numpy() @ fitted.location_ + 3 * spreads
    assert sizes == [2000]
    assert background.highest_reach(probes, clusters, 3).numpy() == pytest.approx(expected, 0.01)


def test_the_blur_is_fitted_as_a_quadratic_form():
    vectors = F.normalize(torch.randn(20_000, 6))
    blurs = 0.03 + 0.1 * vectors[:, 0] * vectors[:, 3] - 0.05 * vectors[:, 1]
    form = rebuilding.fit_blur(vectors, blurs.numpy())
    assert torch.allclose(background.blur_of(vectors, form), blurs, atol=1e-3)


def test_a_cluster_of_few_people_is_not_kept():
    vectors = F.normalize(torch.cat([1 + torch.randn(400, 128), -1 + torch.randn(400, 128)]))
    people = np.r_[np.arange(400), 1000 + np.arange(400) % 3]
    assert rebuilding.fit(vectors, people, count=2)[1] == [400]


@pytest.mark.parametrize("pool", ["mean", "nearest"])
def test_a_score_is_the_cosine_less_the_product_of_two_crowdings(pool, weights):
    vectors = torch.cat([crowded_vectors(6), F.normalize(torch.ones(2, 128))])
    model = models.SFace(pool=pool).fit(vectors[::2], torch.arange(4))
    crowding = nn.Background()(vectors)
    assert crowding[:6].min() > 0.3 and not crowding[6:].any()
    expected = vectors @ vectors[::2].T - crowding.outer(crowding[::2])
    assert torch.allclose(model.score(vectors), expected, atol=1e-4)
    lost = float(crowding[1] * crowding[2])
    assert model.lost_to_crowding(vectors[1], 1) == pytest.approx(lost, 1e-3)


def test_leaving_a_photo_out_counts_the_crowding_of_the_rest(weights):
    vectors, labels = crowded_vectors(6), torch.arange(6) // 2
    left_out = models.SFace().fit(vectors, labels).score_without(torch.tensor([0]), torch.arange(6))
    refitted = models.SFace().fit(vectors[1:], labels[1:]).score(vectors[:1])
    assert torch.allclose(left_out, refitted, atol=1e-4)


def test_what_lies_outside_a_picture_is_black():
    pixels = np.full((80, 70, 3), 200, np.uint8)
    crop = LandmarkAligner(None)(pixels, tight_face(80, 70), (112, 112))
    assert (crop[:, 0, 0].max(), crop[:, 56, 56].min()) == (0, 200)


@pytest.mark.filterwarnings("ignore::qface_torch.QFaceWarning")
def test_blurred_strangers_are_neither_named_nor_grouped(weights, orl):
    faces = [blurred(photo) for photo in orl[:, 0]]

    gallery = Gallery("sface")
    for person in range(4):
        gallery.enroll(str(person), faces[person])
    assert not any(match.person for found in gallery.identify_many(faces[4:]) for match in found)
    samples = [Sample(face, "", "") for face in faces[4:]]
    strangers = torch.cat([one.templates for one in gallery.pipeline.encode_many(samples)])
    cosines = (strangers @ gallery.model.templates.T).amax(1)
    assert (gallery.index.calibrate(cosines) > gallery.threshold).sum() > 10  # left uncorrected
    assert max(map(len, group(faces))) <= 2


def test_a_face_too_like_others_is_said_to_be(weights, orl, monkeypatch):
    monkeypatch.setattr(nn.Background, "forward", lambda _, v: torch.full((len(v),), 0.75))
    gallery = Gallery("sface")
    with pytest.warns(PoorPhotoWarning, match="Bo: the face is much like many others"):
        gallery.enroll("Bo", orl[1, 0])
    with pytest.warns(QFaceWarning, match="too like many others.*more photos") as warned:
        own, stranger = (gallery.identify(orl[person, 2])[0] for person in (1, 5))
    assert (own.person, own.indistinct, stranger.indistinct, len(warned)) == (None, True, False, 1)
    with pytest.warns(QFaceWarning, match="too like many others"):
        assert not same(orl[1, 0], orl[1, 2])


def test_a_tuned_sface_lends_its_crowding_and_its_shift_to_pairs(weights, gallery_of):
    tuned = models.SFace(stranger_shift=0.1)
    tuned.features.vector_norm.bias.data += 1e-3
    plain = comparer_for("sface").scorer
    like = comparer_for(like=gallery_of([0], photos=1, model=tuned)).scorer
    assert like.calibration.raw_score(2) == pytest.approx(plain.calibration.raw_score(2) + 0.1)
    pair = crowded_vectors(2)
    raw = replace(like, calibration=None).between(*pair)
    assert raw == pytest.approx(float(pair[0] @ pair[1] - nn.Background()(pair).prod()), abs=1e-4)
