"""A model that gives undefined numbers, or crashes, is never taken to have answered."""

import io

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image

from qface_torch import Gallery, QFaceError, QFaceWarning, group, models, nn, same
from qface_torch.data.samples import Sample
from qface_torch.recognition import Pipeline
from qface_torch.research.evaluation.probing import probe
from qface_torch.service import Limits, ServedGallery, create_app


def fails_in_the_dark(pixels):
    return pixels[::8, ::8, 0].ravel() * (np.nan if pixels.max() < 50 else 1)


@pytest.fixture(scope="module")
def gallery(gallery_of):
    model = models.Embedding(112, 92, features=nn.CallableEmbedding(fails_in_the_dark))
    return gallery_of(range(5), photos=2, model=model)


def test_same_and_verify_refuse_rather_than_say_no(gallery, orl):
    with pytest.raises(QFaceError, match="<image 2>: the model gave undefined"):
        same(orl[0, 0], orl[0, 1] // 8, like=gallery)
    with pytest.raises(QFaceError, match="undefined"):
        gallery.verify("p00", orl[0, 1] // 8)


def test_group_leaves_out_that_photo_alone(gallery, orl):
    with pytest.warns(QFaceWarning, match="<image 2>: the model gave undefined"):
        groups = group([orl[1, 0], orl[1, 0] // 8, orl[3, 0]], gallery)
    assert [(one.person, [face.photo for face in one]) for one in groups] == [
        ("p01", [0]),
        ("p03", [2]),
    ]


def test_an_evaluation_is_refused(gallery, orl):
    with pytest.raises(QFaceError, match="undefined"):
        probe(gallery, [[Sample(orl[0, 5] // 8, "p00", "dark")]], 0, holdout=False)


def test_the_service_answers_with_an_error_in_sound_json(gallery, orl, tmp_path):
    gallery.save(tmp_path / "a.qface")
    served = ServedGallery(tmp_path / "a.qface", stages=[gallery.model.features])
    Image.fromarray(orl[0, 0] // 8).save(photo := io.BytesIO(), "PNG")
    with TestClient(create_app(served, "token", Limits())) as client:
        headers = {"Authorization": "Bearer token"}
        reply = client.post("/api/identify", content=photo.getvalue(), headers=headers)
    assert (reply.status_code, "undefined numbers" in reply.json()["error"]) == (422, True)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_an_undefined_score_is_refused_too(value, gallery_of, orl, monkeypatch):
    gallery = gallery_of(range(2), photos=1)
    gallery.fit()
    monkeypatch.setattr(models.QFace, "score", lambda _, t: torch.full((len(t), 2), value))
    with pytest.raises(QFaceError, match="undefined"):
        gallery.identify(orl[0, 0])


def test_a_crash_is_trouble_and_not_a_no(qface, folder_of, monkeypatch):
    photo = folder_of(["a"]) / "a/0.png"
    Gallery("qface").save("a.qface")
    assert qface("enroll", "a.qface", "people").code == 0
    monkeypatch.setattr(Pipeline, "encode", lambda *_: 1 / 0)
    for command in ["same", photo, photo, "--model=qface"], ["verify", "a.qface", "a", photo]:
        done = qface(*command)
        assert (done.code, "ZeroDivisionError" in done.err) == (2, True)
