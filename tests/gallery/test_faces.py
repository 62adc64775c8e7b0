"""A face is known by its photo and its place in it."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter

from qface_torch import Gallery, QFaceError, QFaceWarning
from qface_torch.data import images, samples
from qface_torch.data.samples import Sample
from qface_torch.research.evaluation.probing import probe
from qface_torch.research.evaluation.saved import require_untrained
from qface_torch.training.photos import TrainingPhotos

pytestmark = pytest.mark.filterwarnings("ignore:.*looks like")
LARGE, SMALL = (45, 130, 225, 240), (395, 150, 170, 185)  # about where the pair's faces are


@pytest.fixture(scope="module")
def pair(orl, scene):
    return scene((orl[6, 0], 20, 60, 3), (orl[7, 0], 400, 120, 2))


def boxed(photo, person, box):
    return Sample(photo, person, "pair.png", box=box)


def test_one_face_has_one_name_however_it_is_pointed_at(pair):
    gallery = Gallery("qface")
    gallery.enroll("Ada", pair, largest=True)
    assert gallery.enroll_samples([boxed(pair, "Ada", LARGE)], min_face=100).already == 1
    with pytest.raises(QFaceError) as caught:
        gallery.enroll_samples([boxed(pair, "Bo", LARGE)])
    assert caught.value.code == "face_taken"
    gallery.enroll_samples([boxed(pair, "Bo", SMALL)])
    ada, bo = gallery.photos
    assert ada.digest == bo.digest and [ada.box, bo.box] == [m.box for m in gallery.identify(pair)]
    assert gallery.remove("Bo", pair) == 1 and gallery.photos == [ada]


def test_a_test_may_probe_another_face_of_an_enrolled_photo_but_not_the_same(pair, tmp_path):
    pair.save(tmp_path / "pair.png")

    def enrolled(test_box):
        rows = [f"pair.png,Ada,train,{' '.join(map(str, LARGE))}", f"pair.png,Bo,test,{test_box}"]
        (tmp_path / "m.csv").write_text("\n".join(["path,person,split,box", *rows]))
        gallery = Gallery("qface")
        gallery.enroll_all(tmp_path / "m.csv")
        return gallery

    with pytest.raises(QFaceError, match="holdout forbids"):
        enrolled("50 135 215 230")
    gallery = enrolled(" ".join(map(str, SMALL)))
    ((outcome,),), _ = probe(gallery, [[boxed(pair, "Bo", SMALL)]], 0, holdout=True)
    assert (outcome.enrolled, outcome.best_match) == (False, "Ada")
    for box in LARGE, None:
        with pytest.raises(QFaceError, match="holdout forbids"):
            probe(gallery, [[boxed(pair, "Ada", box)]], 0, holdout=True)
    with pytest.raises(QFaceError, match="same face"):
        probe(gallery, [[boxed(pair, name, SMALL) for name in ("Bo", "Cy")]], 0, holdout=True)


@pytest.mark.parametrize(("trained", "other"), [(LARGE, SMALL), (SMALL, LARGE)])
def test_weights_are_kept_from_the_very_faces_that_trained_them(trained, other, pair):
    photos = TrainingPhotos.read(Gallery("qface").pipeline, [boxed(pair, "Ada", trained)])
    require_untrained(photos.pipeline, photos.keys(), [boxed(pair, "Bo", other)])
    with pytest.raises(QFaceError, match="training photos"):
        require_untrained(photos.pipeline, photos.keys(), [boxed(pair, "Ada", trained)])


@pytest.mark.parametrize("model", ["qface", "sface"])
def test_a_box_on_a_wall_is_refused_but_one_on_a_tiny_face_is_not(model, orl, request):
    if model == "sface":
        request.getfixturevalue("weights")
    noise = np.random.default_rng(0).normal(128, 30, (1500, 2400)).clip(0, 255).astype(np.uint8)
    wall = Image.fromarray(noise).filter(ImageFilter.GaussianBlur(1))
    wall.paste(Image.fromarray(orl[0, 0]).resize((33, 40), Image.Resampling.LANCZOS), (700, 500))
    wall.paste(Image.fromarray(orl[6, 0]).resize((460, 560)), (1500, 500))
    gallery = Gallery(model)
    with pytest.raises(QFaceError) as caught:
        gallery.enroll_samples([boxed(wall, "Ada", (40, 60, 90, 110))])
    assert caught.value.code == "empty_box"
    with pytest.warns(QFaceWarning, match="under 40 pixels"):
        assert gallery.enroll_samples([boxed(wall, "Ada", (702, 507, 29, 32))]).added


def test_a_loose_box_around_two_faces_is_refused_as_that(pair):
    with pytest.raises(QFaceError, match="holds 2 faces") as caught:
        Gallery("qface").enroll_samples([boxed(pair, "Ada", (10, 100, 620, 260))])
    assert caught.value.code == "several_faces"


def test_without_detection_a_box_is_taken_as_given(pair):
    (face,) = (
        Gallery("qface", detect="never")
        .enroll_samples([boxed(pair, "Ada", (290, 0, 90, 110))])
        .added
    )
    assert face.box == (290, 0, 90, 110)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("listed", [False, True])
def test_the_numbered_groups_of_two_piles_are_different_people(together, listed, folder_of, qface):
    piles = [
        folder_of(["group-001", "group-002"], 2, root, first)
        for root, first in (("a", 0), ("b", 2))
    ]
    if listed:
        for pile in piles:
            rows = [f"{path},{path.parent.name},0 0 92 112" for path in sorted(pile.glob("*/*"))]
            pile.with_suffix(".csv").write_text("\n".join(["path,person,box", *rows]))
        piles = [pile.with_suffix(".csv") for pile in piles]
    for given in [piles] if together else [piles[:1], piles[1:]]:
        done = qface("enroll", "g.qface", *given, "--model=qface")
    assert (done.code, "group-001 is group-003" in done.err) == (0, True)
    assert "Added 0 photos (4 already there)" in qface("enroll", "g.qface", piles[1]).out
    folders = {(face.person, Path(face.name).parent) for face in Gallery.load("g.qface").photos}
    assert len(folders) == len({person for person, _ in folders}) == 4


def test_a_face_is_recorded_with_its_file_and_a_likeness_of_it(weights, orl, scene, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:07:14 18:30:05"
    scene((orl[0, 0], 200, 100, 2)).save(photo := tmp_path / "a.jpg", exif=exif)
    gallery = Gallery("sface")
    gallery.enroll("Ada", photo)
    gallery.save(tmp_path / "a.qface")
    gallery = Gallery.load(tmp_path / "a.qface")
    (face,), (match,), status = gallery.photos, gallery.identify(photo), photo.stat()
    assert face.box == match.box and np.allclose(face.landmarks, match.landmarks)
    file_hash = hashlib.sha256(photo.read_bytes()).hexdigest()[:24]
    assert face.file == (
        str(photo),
        status.st_size,
        status.st_mtime_ns,
        file_hash,
        "2019-07-14T18:30:05",
    )
    assert Image.open(io.BytesIO(gallery.thumbnail(face.id))).size == (96, 96)
    assert gallery.identify(gallery.thumbnail(face.id))[0].person == "Ada"


def test_a_gallery_with_no_thumbnails_never_gets_one(qface, folder_of):
    first, second = folder_of(["a"], root="one"), folder_of(["b"], root="two", first=1)
    qface("enroll", "none.qface", first, "--model=qface", "--no-thumbnails")
    qface("enroll", "some.qface", folder_of(["c"], root="three", first=2), "--model=qface")
    third, fourth = (folder_of([name], root=name, first=3 + n) for n, name in enumerate("de"))
    assert "earlier keep" in qface("enroll", "some.qface", third, "--no-thumbnails").err
    assert qface("enroll", "some.qface", fourth).code == 0
    assert qface("enroll", "none.qface", second).code == 0
    assert qface("merge", "none.qface", "some.qface").code == 0
    assert [Path(name).read_bytes().count(b"JFIF") for name in ("none.qface", "some.qface")] == [
        0,
        3,
    ]


def test_a_large_photo_is_decoded_twice(orl, scene, monkeypatch):
    scene((orl[0, 0], 200, 100, 2)).resize((2560, 1920)).save(photo := io.BytesIO(), "JPEG")
    scales = []

    def read(*arguments, **options):
        picture = images.read_image(*arguments, **options)
        scales.append(picture.scale)
        return picture

    monkeypatch.setattr(samples, "read_image", read)
    Gallery("qface", detect="always").enroll("Ada", photo)
    assert sorted(scale == 1 for scale in scales) == [False, True]


def test_merging_keeps_apart_two_galleries_groups_of_one_number(orl):
    ours, theirs = Gallery("qface"), Gallery("qface")
    ours.enroll("group-001", orl[0, :2])
    theirs.enroll("group-001", orl[1, :2])
    with pytest.warns(QFaceWarning, match="group-001 is group-002"):
        ours.merge(theirs)
    assert ours.identify(orl[1, 0])[0].best_match == "group-002"
