import io

import numpy as np
import pytest
from PIL import Image

from qface_torch import Gallery, QFaceError, QFaceWarning, same
from qface_torch.models import Embedding
from qface_torch.nn import Pixels


@pytest.fixture
def files(tmp_path, orl):
    for name, face in {"a": orl[1, 0], "b": orl[1, 2], "c": orl[2, 0]}.items():
        Image.fromarray(face).save(tmp_path / f"{name}.png")
    Image.linear_gradient("L").resize((640, 480)).save(tmp_path / "wall.png")


def test_the_order_of_the_photos_does_not_matter(orl):
    forward = same(orl[1, 0], orl[1, 2], model="qface")
    assert forward and forward.score > forward.threshold == 2
    assert same(orl[1, 2], orl[1, 0], model="qface").score == forward.score
    assert not same(orl[1, 0], orl[1, 2], model="qface", threshold=forward.score)
    assert same(orl[1, 0], orl[1, 2], model="qface", fpir=1e-3).threshold == 3


def test_sface_tells_pairs_apart(weights, orl):
    assert all(same(orl[person, 0], orl[person, 7]) for person in range(6))
    assert not any(same(orl[person, 0], orl[person + 1, 7], model="sface") for person in range(6))


def test_of_several_faces_the_subject_is_compared(weights, orl, scene):
    photo = scene((orl[1, 0], 230, 130, 2), (orl[2, 0], 10, 10, 1.7))
    with pytest.warns(QFaceWarning, match="shows 2 faces"):
        verdict = same(photo, orl[1, 2], model="sface")
    assert verdict and 220 < verdict.boxes[0][0] < 300


def test_a_model_with_no_known_scale_needs_a_threshold_or_a_gallery(orl, gallery_of):
    model = Embedding(56, 46, features=Pixels(cell=2))
    with pytest.raises(QFaceError, match="give a threshold"):
        same(orl[1, 0], orl[1, 2], model=model)
    assert same(orl[1, 0], orl[1, 0], model=model, threshold=0.9).score == pytest.approx(1)
    gallery = gallery_of(range(10, 30), 2, model)
    assert same(orl[1, 0], orl[1, 0], like=gallery) and not same(orl[1, 0], orl[2, 0], like=gallery)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"model": "colour_pca"}, "only with people that it has learned"),
        ({"model": "qface", "fpir": 0.1, "threshold": 1}, "not both"),
        ({"model": "qface", "threshold": np.nan}, "must be a number"),
        ({"like": 3}, "is not a gallery"),
    ],
)
def test_impossible_requests_are_refused(orl, options, message):
    with pytest.raises(QFaceError, match=message):
        same(orl[1, 0], orl[1, 2], **options)


def test_the_exit_status_is_the_answer(qface, files):
    def run(*arguments):
        return qface("same", "--model", "qface", *arguments)

    yes = run("a.png", "b.png", "--format", "json")
    assert (yes.code, yes.json()[0]["same"], yes.json()[0]["box_a"]) == (0, True, [0, 0, 92, 112])
    no = run("a.png", "c.png", "--format", "csv")
    assert (no.code, no.out.splitlines()[1].split(",")[:3]) == (1, ["a.png", "c.png", "no"])
    for name, reason in ("wall.png", "no face"), ("gone.png", "gone.png"), (".", "is a folder"):
        trouble = run(name, name)
        assert (trouble.code, trouble.out, trouble.err.count("\n")) == (2, "", 1)
        assert reason in trouble.err


def test_a_gallerys_model_and_standard_input_can_be_used(qface, files, tmp_path, monkeypatch):
    Gallery("qface").save(tmp_path / "like.qface")
    photo = io.TextIOWrapper(io.BytesIO((tmp_path / "a.png").read_bytes()))
    monkeypatch.setattr("sys.stdin", photo)
    assert qface("same", "-", "b.png", "--like", "like.qface").code == 0
