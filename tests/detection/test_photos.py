import numpy as np
import pytest
from PIL import Image

from qface_torch import Gallery, QFaceError
from qface_torch.detection import Cascades

PEOPLE = (0, 2, 4, 6, 9, 12)


@pytest.fixture(scope="module")
def photos(orl, scene):
    gallery = Gallery("qface")
    for person in PEOPLE:
        gallery.enroll(
            f"p{person}", [scene((orl[person, n], 150 + 30 * n, 90, 2.2)) for n in range(5)]
        )
    return gallery


def test_the_first_enrolment_settles_the_kind(photos, gallery_of):
    assert (photos.kind, gallery_of([0]).kind) == ("photos", "crops")


def test_a_group_gets_an_answer_for_each_face(photos, orl, scene):
    group = scene((orl[2, 6], 20, 60, 1.9), (orl[4, 6], 240, 200, 1.6), (orl[20, 0], 440, 40, 1.4))
    found = sorted(photos.identify(group), key=lambda match: match.box)
    assert [match.person for match in found] == ["p2", "p4", None]
    x, y, width, height = found[1].box
    assert abs(x + width / 2 - 314) < 25
    assert abs(y + height / 2 - 300) < 25


def test_tilted_frame_filling_and_distant_faces_are_found(photos, orl, scene, tmp_path):
    portrait = scene((orl[4, 6], 220, 110, 2.2))
    distant = Image.new("RGB", (4000, 3000), (45, 45, 45))
    distant.paste(portrait, (3000, 2000))
    distant.save(tmp_path / "distant.jpg")
    for image in (
        portrait.rotate(25, fillcolor=(45, 45, 45)),
        portrait.rotate(-25),
        orl[4, 6],
        tmp_path / "distant.jpg",
    ):
        (found,) = photos.identify(image)
        assert found.best_match == "p4"
    assert found.person == "p4"
    assert 3150 < found.box[0] < 3300


def test_a_picture_with_no_face_is_never_named(photos, gallery_of, colour):
    noise = np.random.default_rng(0).integers(0, 255, (240, 320, 3), np.uint8)
    for picture in (colour.resize((320, 400)), noise):
        assert photos.identify(picture) == []
        assert gallery_of(range(6)).identify(picture)[0].person is None


def test_two_comparable_faces_are_refused_unless_the_largest_is_asked_for(orl, scene):
    pair, gallery = scene((orl[0, 0], 40, 60, 2.3), (orl[2, 0], 350, 90, 1.9)), Gallery("qface")
    with pytest.raises(QFaceError, match="shows 2 faces"):
        gallery.enroll("a", pair)
    gallery.enroll("a", pair, largest=True)
    first, second = gallery.identify(pair)
    assert (first.person, first.box[0] < 320, second.person) == ("a", True, None)


def test_the_detector_can_be_replaced(orl, scene):
    gallery = Gallery("qface", detect="always", detector=lambda pixels: [(10, 30, 70, 70)])
    gallery.enroll("a", scene((orl[0, 0], 0, 0, 1)))
    assert gallery.identify(scene((orl[0, 0], 0, 0, 1)))[0].box == (10, 30, 70, 70)


def test_the_same_photo_always_gets_the_same_box(orl, scene):
    for face in orl[:8, 0]:
        pixels = np.array(scene((face, 200, 100, 2)))
        (faces,) = {tuple(Cascades()(pixels)) for _ in range(4)}
        assert len(faces) == 1
