import numpy as np
import pytest
import torch
from scipy import linalg, optimize
from scipy.spatial import distance
from sklearn.decomposition import PCA
from torchvision.transforms.v2 import functional as T

from qface_torch import Gallery, models, nn
from qface_torch.data.images import frame
from qface_torch.models import qface, sketch_search
from qface_torch.research.heads import Head
from qface_torch.training.network import NetworkTrainer

LEAST = {"qface": 0.99, "quaternion_fuzzy": 0.93, "flda_ffnn": 0.95}


def make(name, **settings):
    model = models.MODELS[name](**settings)
    if name == "flda_ffnn":
        model.trainer = NetworkTrainer()
    return model


def best(gallery, images):
    return np.array([int(found[0].best_match[1:]) for found in gallery.identify_many(images)])


@pytest.mark.parametrize("name", [name for name in models.MODELS if name != "embedding"])
def test_accuracy_on_orl_and_the_same_scores_from_its_file(name, orl, gallery_of, tmp_path):
    gallery = gallery_of(range(40), model=make(name), calibrate=False)
    probes = list(orl[:, 5:].reshape(-1, 112, 92))
    assert (best(gallery, probes) == np.arange(200) // 5).mean() >= LEAST.get(name, 0.85)
    gallery.save(tmp_path / "a.qface")
    again = Gallery.load(tmp_path / "a.qface")
    assert list(again.identify_many(probes[:9], top=3)) == list(
        gallery.identify_many(probes[:9], top=3)
    )


@pytest.mark.filterwarnings("ignore::qface_torch.QFaceWarning")
@pytest.mark.parametrize("name", models.MODELS)
@pytest.mark.parametrize("counts", [[1], [3], [1, 1], [1, 4, 2, 1, 1]])
def test_tiny_and_unequal_galleries_work_with_a_signed_preprocess(name, counts, orl):
    small = {"network": nn.FFNN(epochs=1)} if name == "flda_ffnn" else {}
    gallery = Gallery(make(name, preprocess=nn.TanTriggs(), **small))
    for person, count in enumerate(counts):
        gallery.enroll(f"p{person}", list(orl[person, :count]))
    (found,) = gallery.identify(orl[30, 0])
    assert np.isfinite(found.score)
    assert found.person is None
    last = len(counts) - 1
    (own,) = gallery.identify(orl[last, 0], threshold=-1e6)
    assert own.person == f"p{last}" or name == "flda_ffnn"  # whose network had one epoch
    if len(counts) >= 4:  # below that, a changed model's best score is always 0
        assert own.score > found.score


@pytest.mark.parametrize("views", [None, [0, 30, 30, 0, 60, 0, -30]])
def test_quaternion_fuzzy_takes_unequal_views_and_scales_off_its_grid(views):
    model, labels = models.QuaternionFuzzy(), torch.tensor([0, 0, 1, 2, 2, 3, 3])
    heads = [
        Head(int(p), 96).render([yaw])[0]
        for p, yaw in zip(labels, [0, 30, 30, 0, 60, 0, -30], strict=True)
    ]
    images = torch.stack([frame(head, model.size) for head in heads]) / 255
    model.fit(model.encode(images), labels, views and torch.tensor(views))
    for scale in (0.85, 1.0, 1.14):
        assert (
            model(T.affine(images, 0, [0, 0], scale, [0], T.InterpolationMode.BILINEAR))
            .argmax(1)
            .equal(labels)
        )


def test_qface_finds_tilted_and_resized_probes(orl, gallery_of):
    gallery, probes = gallery_of(range(40)), torch.from_numpy(orl[:, 6:7])
    moved = T.affine(probes, 12, [5, -6], 1.15, [0], T.InterpolationMode.BILINEAR)
    assert (best(gallery, list(moved)) == np.arange(40)).mean() >= 0.9


def test_qface_tells_apart_by_colour_what_is_alike_in_grey(orl):
    tints = np.array([[1, 0.7, 0.5], [0.5, 0.8, 1], [0.6, 1, 0.6]])
    tints = tints / (tints @ [0.299, 0.587, 0.114])[:, None] * 0.7
    gallery = Gallery("qface", calibrate=False)
    gallery.threshold = 0
    for number, tint in enumerate(tints):  # each has the others' photos too, in its own colour
        gallery.enroll(f"p{number}", (orl[0, :3, ..., None] * tint).astype(np.uint8))
    for number, tint in enumerate(tints):
        assert (best(gallery, (orl[0, 5:, ..., None] * tint).astype(np.uint8)) == number).all()


def test_qfaces_solve_widens_the_lead_of_the_right_person(orl, gallery_of):
    def lead(**settings):
        model = models.QFace(fuzzy=nn.ShortlistFuzzy(**settings))
        gallery = gallery_of(range(20), photos=2, model=model, calibrate=False)
        answers = gallery.identify_many(orl[:20, 7], top=2, threshold=0)
        return np.mean([found[0].score - found[0].candidates[1].score for found in answers])

    assert lead() > 1.1 * lead(solve=0.0)


def test_qface_answers_alike_through_its_paths_for_large_galleries(orl, gallery_of, monkeypatch):
    probes = list(orl[:, 7])
    expected = best(gallery_of(range(40)), probes)
    assert (best(gallery_of(range(40), model=models.QFace(screen=400)), probes) == expected).all()
    monkeypatch.setattr(sketch_search, "POOL", 64)
    monkeypatch.setattr(sketch_search, "CHUNK", 48)
    monkeypatch.setattr(qface, "ANCHORS", 50)
    assert (best(gallery_of(range(40)), probes) == expected).all()


def test_leaving_a_person_out_is_close_to_never_enrolling_them(orl, gallery_of):
    model = models.QFace(check=None)
    whole, without = gallery_of(range(15), model=model), gallery_of(range(1, 15), model=model)
    whole.fit(), without.fit()
    rows = torch.arange(5)
    masked = whole.model.score_without(rows, whole.model.labels)
    assert masked[:, 0].isneginf().all()
    assert torch.allclose(
        masked[:, 1:].amax(1), without.model.score(whole.model.templates[rows]).amax(1), atol=0.04
    )


def fitted(model, count=12):
    images = torch.rand(count + 2, 3, *model.size, dtype=torch.float64)
    templates = model.encode(images)
    model.fit(templates[:count], torch.arange(count), torch.arange(count) % 2)
    return (
        templates[:count].numpy(),
        templates[count:].numpy(),
        (-model.score(templates[count:])).exp(),
    )


def test_colour_pca_sums_scikit_learns_distances():
    references, probes, distances = fitted(models.ColourPca(16, 16, rank=5))
    each = [PCA(5, svd_solver="full").fit(references[:, c]) for c in range(3)]
    expected = sum(
        distance.cdist(p.transform(probes[:, c]), p.transform(references[:, c]))
        for c, p in enumerate(each)
    )
    assert np.allclose(distances, expected)


def test_gabor_is_scipys_mahalanobis_distance():
    model = models.Gabor(32, 32, features=nn.GaborJets(1, 4), points=3, shrinkage=0)
    references, probes, distances = fitted(model)
    points = np.argsort(-references.var(0).sum(1))[:3]
    jets = references[:, points]
    inverse = np.linalg.inv(np.cov((jets - jets.mean(0)).reshape(-1, 4).T, bias=True))
    pair = probes[:, points].reshape(2, -1), jets.reshape(12, -1)
    assert np.allclose(
        distances, distance.cdist(*pair, "mahalanobis", VI=linalg.block_diag(*[inverse] * 3))
    )


@pytest.mark.parametrize("kind", [models.Nmf, models.BlockDiagonalNmf])
def test_nmf_distances_match_scipys_non_negative_least_squares(kind):
    model = kind(16, 16, rank=2, iterations=1500)
    references, probes, distances = fitted(model)
    bases = model.bases[1 if kind is models.Nmf else 0].numpy()  # reference 3 is in view 1
    joint = [(linalg.block_diag(*bases).T, probes[0].ravel(), references[3].ravel())]
    expected = 0
    for w, probe, reference in (
        zip(bases.transpose(0, 2, 1), probes[0], references[3], strict=True)
        if kind is models.Nmf
        else joint
    ):
        (code, residual), (theirs, _) = optimize.nnls(w, probe), optimize.nnls(w, reference)
        expected += np.hypot(residual, np.linalg.norm(w @ (code - theirs)))
    assert distances[0, 3].item() == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("name", ["qface", "quaternion_fuzzy", "nmf", "gabor", "colour_pca"])
def test_all_fitted_state_follows_to(name):
    model = models.MODELS[name]()
    images = torch.rand(4, 3, *model.size)
    model.fit(model.encode(images), torch.arange(4)).to("meta")
    loose = [v for m in model.modules() for v in vars(m).values() if isinstance(v, torch.Tensor)]
    assert not loose
    assert {t.device.type for t in model.buffers()} == {"meta"}
