"""What a file records, and that every released format still opens."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from PIL import Image
from torchvision.models import get_model
from torchvision.transforms.v2.functional import normalize

from qface_torch import Gallery, QFaceError, models, nn, rekey
from qface_torch.data.samples import Sample
from qface_torch.detection import HeadAligner
from qface_torch.matching.calibration import Calibration
from qface_torch.store import database, earlier_formats, storage
from qface_torch.store.faces import FaceRecord, NewFace
from qface_torch.store.supplied import Supplied

FIXTURES = Path(__file__).with_name("fixtures")
# What the release that wrote each fixture scored for the eighth photo of ORL's first seven people.
RELEASED = json.loads((FIXTURES / "format-1-scores.json").read_text())


def safetensors_metadata(file):
    with safetensors.safe_open(file, "pt") as opened:
        return json.loads(opened.metadata()["qface"])


def scores(gallery, probes):
    answers = gallery.identify_many(probes, top=99)
    return np.array([[score for _, score in sorted(found[0].candidates)] for found in answers])


@pytest.mark.parametrize("name", RELEASED)
def test_format_1_gives_the_scores_that_it_did_and_can_grow(name, orl, tmp_path):
    file = shutil.copy(FIXTURES / f"format-1-{name}.qface", tmp_path)
    gallery, released = Gallery.load(file), np.array(RELEASED[name])
    now = scores(gallery, orl[:7, 7])
    assert (now.argmax(1) == released.argmax(1)).all()
    if name == "qface":  # which now also checks the face itself, and so has another scale
        assert all(np.corrcoef(a, b)[0, 1] > 0.99 for a, b in zip(now, released, strict=True))
        assert 0 < (now[:5].max(1) > 2).sum() == (now.max(1) > 2).sum()  # 5 and 6 are strangers
    else:
        assert now == pytest.approx(released, abs=2e-3, rel=2e-3)
    gallery.save(file)
    assert Path(file).read_bytes().startswith(database.MAGIC)
    gallery = Gallery.load(file)
    assert scores(gallery, orl[:7, 7]) == pytest.approx(now, abs=1e-4)
    if name == "flda_ffnn":  # whose network must be retrained
        return
    assert gallery.enroll("p00", orl[0, :2]).already == 2
    gallery.enroll("p05", orl[5, :2])
    fresh = Gallery(gallery.model)
    for person in range(6):
        fresh.enroll(f"p{person:02}", orl[person, :2])
    assert scores(gallery, orl[:7, 7]) == pytest.approx(scores(fresh, orl[:7, 7]), abs=0.02)


@pytest.mark.parametrize("table", ["person", "photo", "face"])
def test_names_photos_and_templates_must_agree(table, gallery_of, tmp_path):
    gallery_of(range(3), photos=1).save(file := tmp_path / "a.qface")
    contents, _ = storage.read(file)
    short = getattr(contents.records, table).where(np.array([True, True, False]))
    storage.write(file, contents._replace(records=replace(contents.records, **{table: short})))
    with pytest.raises(QFaceError, match="do not agree"):
        Gallery.load(file)


def test_any_name_of_a_file_or_a_person_survives(tmp_path):
    records = [
        FaceRecord("Ёж\0", "фото\udcff" * 9000, "ab" * 12),
        FaceRecord("007", "1e3", "12" * 12),
    ]
    gallery = Gallery(models.Embedding(16, 16), calibrate=False)
    gallery.threshold = 0.5
    gallery.enroll_templates(list(map(NewFace, records)), torch.eye(2))
    gallery.save(file := tmp_path / os.fsdecode(b"caf\xe9 ?#%41.qface"))
    assert [face._replace(id=0) for face in Gallery.load(file).photos] == records


def test_a_sealed_file_of_format_1_opens_whole_and_knows_its_large_photo(orl, tmp_path):
    file = shutil.copy(FIXTURES / "format-1-sealed.qface", tmp_path)
    large = orl[5, 0].repeat(8, 0).repeat(8, 1)
    with Gallery.editing(file, key="fixture") as gallery:
        assert (len(gallery.people), len(gallery.photos)) == (6, 11)
        assert {(face.box, gallery.thumbnail(face.id)) for face in gallery.photos} == {(None, None)}
        gallery.rename("p04", "p05")
        before = scores(gallery, orl[:6, 7])
    gallery = Gallery.load(file, key="fixture")
    assert scores(gallery, orl[:6, 7]) == pytest.approx(before, abs=1e-4)
    assert gallery.enroll("large", large).already == 1
    (new,) = gallery.enroll("p00", orl[0, 5]).added
    assert new.box == (0, 0, 92, 112) and gallery.thumbnail(new.id)
    assert gallery.remove("large", large) == 1


@pytest.mark.parametrize("unsealed", [False, True])
def test_a_sealed_file_of_format_2_opens_whole_and_knows_each_face_of_a_pair(
    unsealed, orl, tmp_path
):
    def pair(left, right):
        photo = Image.new("RGB", (640, 480), (45, 45, 45))
        for person, zoom, corner in (left, 3, (20, 60)), (right, 2, (400, 120)):
            photo.paste(Image.fromarray(orl[person, 0].repeat(zoom, 0).repeat(zoom, 1)), corner)
        return photo

    file = shutil.copy(FIXTURES / "format-2-sealed.qface", tmp_path)
    if unsealed:
        rekey(file, "fixture", None)
    gallery = Gallery.load(file, key=None if unsealed else "fixture")
    assert [(face.person, face.name, face.flaws) for face in gallery.photos] == [
        ("largest", "<image>", ""),
        ("left", "pair.png", ""),
        ("Zoë", "pair.png", ""),
        ("dark", "<image>", "dark"),
    ]
    assert gallery.threshold == 2.5
    first, second = pair(0, 4), pair(6, 7)
    found = gallery.identify(second)
    assert [match.best_match for match in found] == ["left", "Zoë"]
    large, small = (match.box for match in gallery.identify(first))
    for photo, box in (first, large), (second, found[1].box), (second, None):
        with pytest.raises(QFaceError, match="same face"):
            gallery.enroll_samples([Sample(photo, "other", "again", box=box)], largest=True)
    assert gallery.enroll_samples([Sample(first, "other", "again", box=small)]).added


def test_a_file_needs_the_detector_that_made_it(orl, scene, tmp_path):
    def mine(pixels):
        return [(10, 30, 70, 70)]

    photo, file = scene((orl[0, 0], 0, 0, 1)), tmp_path / "a.qface"
    gallery = Gallery("qface", detect="always", detector=mine)
    gallery.enroll("a", photo)
    gallery.save(file)
    for other in (None, "cascades", lambda pixels: [(200, 30, 70, 70)]):
        with pytest.raises(QFaceError, match="the detector mine"):
            Gallery.load(file, detector=other)
    for supplied in ({"detector": lambda pixels: mine(pixels)}, {"stages": [mine]}):
        assert Gallery.load(file, **supplied).identify(photo)[0].person == "a"
    plain = Gallery("qface")
    plain.enroll("a", orl[0, 0])
    plain.save(file)
    with pytest.raises(QFaceError, match="the detector Cascades"):
        Gallery.load(file, detector=mine)


def test_a_file_knows_its_own_adapter_from_others(orl, gallery_of, tmp_path):
    ours, other = (
        nn.CallableEmbedding(lambda pixels, start=start: pixels[start::8, ::8, 0].ravel())
        for start in (0, 4)
    )
    file = tmp_path / "a.qface"
    gallery_of(range(5), model=models.Embedding(112, 92, features=ours)).save(file)
    with pytest.raises(QFaceError, match="another CallableEmbedding"):
        Gallery.load(file, stages=[other])
    for stages in ([ours, other], [other, ours]):
        (found,) = Gallery.load(file, stages=stages).identify(orl[3, 0])
        assert found.person == "p03"


def test_editing_keeps_a_new_threshold(gallery_of, tmp_path):
    gallery_of([0]).save(file := tmp_path / "a.qface")
    with Gallery.editing(file) as gallery:
        gallery.threshold = 3.5
    assert Gallery.load(file).threshold == 3.5


@pytest.mark.parametrize("name", sorted(models.MODELS.keys() - {"flda_ffnn"}))
def test_a_model_fits_anothers_templates_and_loads_its_state(name):
    first, second, third = (models.MODELS[name]() for _ in range(3))
    images = torch.rand(4, 3, *first.size)
    with pytest.raises(QFaceError, match="call fit first"):
        second(images)
    second.fit(first.encode(images), torch.arange(4))
    third.load_state_dict(second.state_dict())
    assert torch.allclose(third(images), second(images))
    assert third(images).argmax(1).tolist() == [0, 1, 2, 3]


def test_a_backbone_of_format_1_keeps_the_vectors_that_made_its_templates(tmp_path):
    network, images = get_model("squeezenet1_1").eval(), torch.rand(2, 3, 64, 64)
    torch.save(network.state_dict(), tmp_path / "w.pt")
    old = {"name": "torchvision:squeezenet1_1", "weights": str(tmp_path / "w.pt")}
    spec = earlier_formats._with_old_settings(
        old | {"_target_": "qface_torch.nn.embedding.Backbone"}
    )
    backbone = next(Supplied([nn.Backbone]).builds(spec))
    expected = network(normalize(images, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    assert torch.allclose(backbone(images), expected, atol=1e-5)


def test_format_1_takes_its_own_detector_even_after_a_save_without_it(tmp_path):
    def mine(pixels):
        return [(10, 30, 70, 70)]

    Gallery.load(FIXTURES / "format-1-gabor.qface").save(file := tmp_path / "a.qface")
    Gallery.load(file, stages=[mine]).save(file)
    with pytest.raises(QFaceError, match="needs the detector mine"):
        Gallery.load(file)


def test_a_gallery_of_format_1_merges_with_a_new_one_unless_it_is_framed_otherwise(gallery_of):
    old = Gallery.load(FIXTURES / "format-1-qface.qface")
    assert len(old.merge(gallery_of([9], photos=1)).added) == 1
    with pytest.raises(QFaceError, match="different margins"):
        old.merge(gallery_of([8], photos=1, aligner=HeadAligner(0.9)))


def test_an_sface_gallery_of_format_2_is_calibrated_afresh_on_opening(weights, orl, gallery_of):
    file = FIXTURES / "format-2-sface.qface"  # ORL's first five people, two photos each
    stale = Calibration(**safetensors_metadata(file)["calibration"])
    gallery = Gallery.load(file)
    fresh = gallery_of(range(5), photos=2, model="sface")
    assert isinstance(gallery.model.background, nn.Background)
    assert gallery.index.calibration != stale
    assert gallery.index.calibration.raw_score(2) == pytest.approx(
        fresh.index.calibration.raw_score(2), abs=0.01
    )
    names = [found[0].person for found in gallery.identify_many(orl[:7, 7])]
    assert names == [*gallery.people, None, None]
    assert len(gallery.merge(gallery_of([9], photos=1, model="sface")).added) == 1


def test_a_qface_gallery_of_format_2_takes_the_present_check_and_keeps_its_prior(orl):
    gallery = Gallery.load(FIXTURES / "format-2-qface.qface")
    gallery.enroll("p02", orl[2, :2])
    assert repr(gallery.model.check) == repr(nn.FaceCheck())
    assert [gallery.identify(orl[n, 0])[0].person for n in (1, 2, 3)] == ["p01", "p02", None]
