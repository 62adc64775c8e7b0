"""What a file records, and that every released format still opens."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.models import get_model
from torchvision.transforms.v2.functional import normalize

from qface_torch import Gallery, QFaceError, models, nn
from qface_torch.detection import HeadAligner
from qface_torch.matching.calibration import Calibration
from qface_torch.store import migration, records, specs, storage
from qface_torch.store.roster import Photo

FIXTURES = Path(__file__).with_name("fixtures")
# What the release that wrote each fixture scored for the eighth photo of ORL's first seven people.
RELEASED = json.loads((FIXTURES / "format-1-scores.json").read_text())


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
    assert storage.read(Path(file)).version == 2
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


@pytest.mark.parametrize("change", [lambda p: p[::-1], lambda p: p[:-1], lambda p: [*p, p[0]]])
def test_names_photos_and_templates_must_agree(change, gallery_of, tmp_path):
    gallery_of(range(3)).save(file := tmp_path / "a.qface")
    metadata, tensors, *_ = storage.read(file)
    tensors["photos"] = records.pack_photos(change(records.unpack_photos(tensors["photos"])))
    storage.write(file, metadata, tensors)
    with pytest.raises(QFaceError, match="do not agree"):
        Gallery.load(file)


def test_records_past_the_headers_limit_and_any_file_name_survive(tmp_path):
    photos = [Photo("Ёж", "фото\udcff" * 3_500_000, "ab" * 12)]  # over 100 MB as escaped JSON
    file = tmp_path / os.fsdecode(b"caf\xe9.qface")
    storage.write(file, {}, {"photos": records.pack_photos(photos)})
    assert records.unpack_photos(storage.read(file).tensors["photos"]) == photos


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
    spec = migration._with_old_settings(old | {"_target_": "qface_torch.nn.embedding.Backbone"})
    backbone = next(specs.candidates(spec, [nn.Backbone]))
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
    stale = Calibration(**storage.read(file).metadata["calibration"])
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
