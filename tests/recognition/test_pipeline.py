import contextlib
import io

import numpy as np
import pytest
import torch
from PIL import Image

from qface_torch import Gallery, QFaceError, QFaceWarning, models, nn
from qface_torch.data.samples import Sample
from qface_torch.detection import Face, framing
from qface_torch.detection.warps import Similarity


def encoded(image, kind="png"):
    image.save(data := io.BytesIO(), kind)
    return data.getvalue()


def test_the_public_steps_give_the_galleries_answer(orl, scene):
    gallery, photo = Gallery("qface"), scene((orl[3, 6], 200, 100, 2))
    for person in (1, 3, 5):
        gallery.enroll(f"p{person}", [scene((face, 180, 90, 2.2)) for face in orl[person, :4]])
    pipeline, index = gallery.pipeline, gallery.index
    picture = pipeline.read(Sample(photo, "", "photo"))
    crops = [pipeline.align(picture, face) for face in pipeline.detect(picture)]
    scores = index.calibrate(index.match(pipeline.encode(crops)))
    (found,) = gallery.identify(photo)
    assert index.decide(scores, gallery.threshold) == [found.person] == ["p3"]
    assert (scores.max().item(), crops[0].box) == (found.score, found.box)


def test_a_match_names_the_closest_photo(folder_of, orl):
    gallery, root = Gallery("qface"), folder_of(["a", "b"], photos=4)
    gallery.enroll_all(root)
    for number in range(4):
        (found,) = gallery.identify(np.roll(orl[1, number], 1, 0))
        assert found.closest_photo == str(root / f"b/{number}.png")


def test_bytes_and_files_are_images_and_an_error_says_which(orl, gallery_of):
    gallery, data = gallery_of(range(3)), encoded(Image.fromarray(orl[1, 7]))
    expected = gallery.identify(orl[1, 7])
    assert gallery.identify(data) == gallery.identify(io.BytesIO(data)) == expected
    assert list(gallery.identify_many(data)) == [expected]
    assert str(list(gallery.identify_many([data, b"x", data]))[1]).startswith("<image 2>: ")
    with pytest.raises(QFaceError, match=r"^<image 3>: is blank"):
        gallery.enroll(
            "new", [orl[9, 0], io.BytesIO(encoded(Image.fromarray(orl[9, 1]))), 0 * orl[9, 2]]
        )


def test_a_large_jpeg_is_one_photo_by_file_and_in_memory(orl):
    data = encoded(Image.fromarray(orl[0, 0]).resize((1840, 2240)), "jpeg")
    gallery = Gallery("qface", detect="never")
    gallery.enroll("a", data)
    assert gallery.enroll("a", np.array(Image.open(io.BytesIO(data)))).already == 1


def test_boxes_stay_inside_the_picture(orl, scene):
    boxes = [(-20, -10, 90, 90), (600, 420, 80, 80)]
    gallery = Gallery("qface", detect="always", detector=lambda pixels: boxes)
    gallery.enroll("a", photo := scene((orl[0, 0], 0, 0, 1)), largest=True)
    assert [m.box for m in gallery.identify(photo)] == [(0, 0, 70, 80), (600, 420, 40, 60)]


def test_a_box_enrols_one_face_of_a_group(orl, scene):
    group, gallery = scene((orl[0, 0], 40, 60, 2), (orl[2, 0], 350, 90, 2)), Gallery("qface")
    boxes = {"left": (50, 110, 160, 160), "right": (360, 140, 160, 160)}
    gallery.enroll_samples([Sample(group, name, "group", box=box) for name, box in boxes.items()])
    assert [m.person for m in sorted(gallery.identify(group), key=lambda m: m.box)] == list(boxes)
    with pytest.raises(QFaceError, match="outside the picture"):
        gallery.enroll_samples([Sample(group, "x", "group", box=(700, 0, 50, 50))])
    huge = Sample(scene((orl[4, 0], 0, 0, 2)), "y", "photo", box=(0, 0, 10**9, 10**9))
    assert len(gallery.enroll_samples([huge]).added) == 1


def test_a_search_that_would_fill_the_memory_is_refused(colour):
    gallery = Gallery("qface", detect="always", min_face=8)
    with pytest.raises(QFaceError, match="4000×3000 needs a min_face of"):
        gallery.enroll("a", colour.resize((4000, 3000)))


def test_of_two_faces_of_about_one_size_the_central_one_is_the_subject():
    central = Face(270, 190, 100, 100)
    assert framing.subject([Face(10, 180, 115, 115), central], (480, 640)) is central
    assert framing.subject([Face(10, 180, 160, 160), central], (480, 640)) is not central


def test_a_whole_photo_is_answered_by_a_gallery_of_crops_or_explained(orl, gallery_of, scene):
    photo = scene((orl[4, 6], 400, 40, 1.8))
    assert gallery_of(range(8)).identify(photo)[0].person == "p04"
    with pytest.warns(QFaceWarning, match="looks like a whole photo"):
        assert gallery_of(range(8), detect="never").identify(photo)[0].person is None


def test_an_uncalibrated_gallery_has_raw_scores_and_a_threshold_to_match(orl, gallery_of):
    raw, calibrated = gallery_of(range(8), calibrate=False), gallery_of(range(8))
    ours, theirs = ([found[0] for found in g.identify_many(orl[:16, 7])] for g in (raw, calibrated))
    assert [m.person for m in ours] == [m.person for m in theirs]
    assert (ours[1].person, ours[1].score < 1 < theirs[1].score) == ("p01", True)


def test_a_subclass_does_not_inherit_a_prior(orl, gallery_of):
    class Louder(models.QFace):
        def score(self, templates, *more):
            return super().score(templates, *more) + 0.3

    with pytest.warns(QFaceWarning, match="names nobody"):
        assert gallery_of([0, 1], model=Louder()).identify(orl[30, 0])[0].person is None


@contextlib.contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", models.MODELS)
@pytest.mark.parametrize(
    "setting",
    [doubles, torch.inference_mode, lambda: torch.autocast("cpu"), lambda: torch.device("meta")],
    ids=["float64", "inference", "autocast", "meta"],
)
def test_the_hosts_torch_settings_do_not_matter(name, setting, orl, gallery_of, tmp_path):
    quick = {"flda_ffnn": {"network": None}, "nmf": {"iterations": 5}, "bdnmf": {"iterations": 5}}
    model = models.MODELS[name](**quick[name]) if name in quick else name

    def answers(file):
        gallery = gallery_of(range(4), photos=2, model=model)
        gallery.save(file)
        return gallery, [g.identify(orl[1, 7])[0].score for g in (gallery, Gallery.load(file))]

    with setting():
        gallery, changed = answers(tmp_path / "changed.qface")
    assert changed == pytest.approx(answers(tmp_path / "plain.qface")[1], abs=0.02)
    gallery.enroll("later", orl[9, 0])
    assert gallery.identify(orl[9, 0])[0].best_match == "later"


@pytest.mark.parametrize("quarters", range(4))
def test_a_face_found_in_a_turned_picture_is_put_back(quarters):
    pixels = np.zeros((40, 60))
    pixels[5:15, 30:50] = 1
    rows, columns = np.rot90(pixels, quarters).nonzero()
    corner = (columns.min(), rows.min())
    found = Face(*corner, np.ptp(columns) + 1, np.ptp(rows) + 1, landmarks=(corner,))
    face = found.turned_back(quarters, pixels.shape)
    assert face[:5] == (30, 5, 20, 10, 90 * quarters)
    assert face.landmarks[0] == [(30, 5), (49, 5), (49, 14), (30, 14)][quarters]


def test_the_similarity_fit_is_least_squares():
    view, picture = np.random.default_rng(0).normal(size=(2, 5, 2))
    x, y = picture.T
    one, zero = np.ones(5), np.zeros(5)
    design = np.vstack([np.column_stack([x, -y, one, zero]), np.column_stack([y, x, zero, one])])
    fitted = (design @ np.linalg.lstsq(design, view.T.ravel())[0]).reshape(2, 5).T
    assert np.allclose([Similarity.between(view, picture)(point) for point in fitted], picture)


def test_one_bad_picture_spoils_no_other_answer(orl, gallery_of):
    adapter = nn.CallableEmbedding(
        lambda p: p[::8, ::8, 0].ravel() * (np.nan if p.max() < 50 else 1)
    )
    gallery = gallery_of(range(5), photos=2, model=models.Embedding(112, 92, features=adapter))
    with pytest.raises(QFaceError, match="<image 2>: the model gave undefined"):
        gallery.enroll("new", [orl[9, 0], orl[9, 1] // 8])
    (closed := io.BytesIO()).close()
    first, dark, shut, last = gallery.identify_many([orl[1, 0], orl[1, 0] // 8, closed, orl[3, 0]])
    assert (first[0].person, last[0].person) == ("p01", "p03")
    assert ("undefined" in str(dark), "closed file" in str(shut)) == (True, True)
