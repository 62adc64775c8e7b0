"""``Gallery.explain`` gives the values of the answer that ``identify`` gives."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from qface_torch import Gallery, QFaceError, nn
from qface_torch.models import FldaFfnn, QuaternionFuzzy
from qface_torch.quaternion import conjugate, iqft2, multiply
from qface_torch.research.heads import Head

pytestmark = pytest.mark.filterwarnings("ignore::qface_torch.QFaceWarning")


class Signed(torch.nn.Module):
    def forward(self, images):
        return 3 * (images - images.mean((1, 2, 3), keepdim=True))


class Mirroring(nn.QuaternionCorrelator):
    def forward(self, images, shortlist=None, barred=None):
        return super().forward(images.flip(-1), shortlist, barred)


class Doubling(nn.MaxProductFuzzy):
    def forward(self, measures, references):
        return 2 * super().forward(measures, references)


class Inverted(QuaternionFuzzy):
    def score(self, templates):
        return super().score(1 - templates)


def with_network(**settings):
    """Its network keeps its first weights, which serve as well as any to follow its values."""
    model = FldaFfnn(**settings)
    model.trainer = lambda *_: None
    return model


def heads(model):
    gallery = Gallery(model, detect="never")
    for number in range(4):
        gallery.enroll(f"h{number}", list(Head(number, 64).render([0, 30])))
    return gallery


def zoomed_head(margin):
    return Image.fromarray(Head(2, 64).render([3])[0]).crop((margin,) * 2 + (64 - margin,) * 2)


@pytest.mark.parametrize("people", [1, 2, 4])
@pytest.mark.parametrize(
    "make",
    [
        lambda: "qface",
        lambda: "colour_pca",
        lambda: QuaternionFuzzy(preprocess=Signed()),
        with_network,
        lambda: FldaFfnn(truncation=None, homomorphic=Signed(), network=None, check=None),
    ],
)
def test_the_answer_is_identifys(make, people, orl, gallery_of):
    gallery = gallery_of(range(people), 2, make(), detect="never")
    why = gallery.explain(orl[0, 7], top=3, fpir=0.1)
    assert [why.match] == gallery.identify(orl[0, 7], top=3, fpir=0.1)
    assert why["scores"].max() == why.match.score == why.closest[0].score
    assert why.closest[0].face.name == why.match.closest_photo
    assert why.rival == (why.match.candidates[1].person if people > 1 else None)
    assert (why["raw_scores"].max() > why.raw_threshold) == (why.match.status == "match")
    torch.testing.assert_close(gallery.model(why["crop"][None])[0], why["raw_scores"])


def test_sface_is_explained_too(weights, orl, gallery_of):
    gallery = gallery_of(range(2), 1, "sface")
    why = gallery.explain(orl[1, 7])
    assert [why.match] == gallery.identify(orl[1, 7])
    assert why["impostors"].max() < why.raw_threshold < why["raw_scores"].max()


@pytest.mark.parametrize(
    ("model", "margin"),
    [
        (QuaternionFuzzy(), 3),  # shrunk between two scales, with a borrowed border
        (QuaternionFuzzy(), -3),
        (QuaternionFuzzy(correlator=nn.QuaternionCorrelator(close=None, leaders=1)), 5),
        (QuaternionFuzzy(correlator=nn.QuaternionCorrelator(pool="gallery"), shortlist=None), 5),
    ],
)
def test_each_plane_is_the_one_that_was_measured(model, margin):
    gallery = heads(model)
    why = gallery.explain(zoomed_head(margin))
    assert why["scales"][why["pairs"][0]] != 1
    for pair, place in enumerate(why["pairs"]):
        plane, (down, across) = why["plane"][pair].numpy(), why["shift"][pair].tolist()
        row, column = 24 + down, 20 + across
        value = plane[:, row, column]
        assert value[0] == plane[0, 20:29, 16:25].max()
        window = plane[0, row - 10 : row + 11, column - 10 : column + 11].copy()
        window[8:13, 8:13] = np.nan
        psr = (value[0] - np.nanmean(window)) / np.nanstd(window)
        own = float(gallery.model.correlator.own_psr[why["references"][place]])
        measures = [psr / own, value[0] / np.abs(value).sum(), value[0]]
        assert why["measures"][place].tolist() == pytest.approx(measures, rel=1e-3)
        assert why["psr"][pair] == pytest.approx(psr, rel=1e-3)
        # Eq. 9 as a plain sum, of the image and the filter that are shown.
        moved = why["filter"][pair].roll((down, across), (1, 2))
        direct = multiply(why["zoomed"][pair], conjugate(moved)).sum((1, 2))
        assert direct.tolist() == pytest.approx(value.tolist(), abs=1e-4)
        label = why["labels"][place]
        assert why.people[label] == (why.match.best_match, why.rival)[pair]
        assert why["y"][place] == pytest.approx(float(why["raw_scores"][label]), abs=1e-5)
    torch.testing.assert_close(iqft2(why["spectrum"]), why["zoomed"])
    psr, p, peak = why["measures"].clamp_max(1).T
    expected = torch.stack([((1 - psr) / 3) ** 2, (1 - p) ** 2, (1 - peak) / 0.55**2], 1)
    torch.testing.assert_close(why["memberships"], (-expected).exp())
    torch.testing.assert_close(why["g"], why["memberships"].prod(1))


def test_a_stage_that_does_its_own_work_is_not_shown_as_ours():
    why = heads(QuaternionFuzzy(correlator=Mirroring())).explain(zoomed_head(0))
    assert "g" in why and "plane" not in why
    why = heads(QuaternionFuzzy(fuzzy=Doubling())).explain(zoomed_head(0))
    assert "plane" in why and "g" not in why
    assert "measures" not in heads(Inverted()).explain(zoomed_head(0))


def test_the_fisher_values_follow_from_one_another(orl, gallery_of):
    model = with_network(features=nn.Pixels(), mirror=False, smoothing=0.0, check=None)
    gallery = gallery_of(range(4), 2, model, detect="never")
    why, templates = gallery.explain(orl[0, 7]), gallery.model.templates.flatten(1)
    grey = why["grey"].numpy()
    low, high = np.percentile(grey, [0.5, 99.5], method="nearest")
    np.testing.assert_allclose(
        why["truncated"], ((grey - low) / (high - low)).clip(0, 1), atol=1e-5
    )
    torch.testing.assert_close(F.avg_pool2d(why["filtered"], 2), why["template"])
    centred = why["template"].flatten() - templates.mean(0)
    projection = F.normalize(why["fisher_faces"].flatten(1) @ centred, dim=0)
    torch.testing.assert_close(projection, why["projection"], atol=1e-4, rtol=0)
    assert torch.equal(why["network"], why["raw_scores"])
    # With every principal axis kept, the nearest neighbours are those among the pixels.
    nearest = why["labels"][torch.cdist(templates, templates).argsort()[:, 1:4]]
    expected = 0.51 * F.one_hot(why["labels"]) + 0.49 * F.one_hot(nearest).sum(1) / 3
    torch.testing.assert_close(why["lda_memberships"], expected)


def test_a_face_and_a_rival_can_be_chosen(orl, gallery_of, scene):
    def two_faces(pixels):
        return [(20, 30, 102, 102), (270, 190, 100, 100)] if pixels.shape[1] > 200 else []

    gallery = gallery_of(range(7), 1, "quaternion_fuzzy", detector=two_faces)
    photo = scene((orl[0, 7], 10, 0, 1.3), (orl[1, 7], 260, 160, 1.3))
    matches = gallery.identify(photo, top=7)
    assert gallery.explain(photo, top=7).match == matches[1]  # the more central
    last = matches[0].candidates[-1].person
    why = gallery.explain(photo, face=0, rival=last, top=7)
    assert (why.match, why.face, why.faces) == (matches[0], 0, 2)
    assert why.rival == why.closest[-1].face.person == last
    for options, problem in ({"face": 2}, "has no face 2"), ({"rival": "zed"}, "nobody called"):
        with pytest.raises(QFaceError, match=problem):
            gallery.explain(photo, **options)


def test_changing_the_tensors_leaves_the_gallery_alone(orl, gallery_of):
    gallery = gallery_of(range(3), 2, FldaFfnn(network=None), detect="never")
    before = gallery.identify(orl[0, 7])
    for value in gallery.explain(orl[0, 7]).tensors.values():
        value.zero_()
    assert gallery.identify(orl[0, 7]) == before
