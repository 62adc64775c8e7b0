import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from qface_torch import QFaceError
from qface_torch.detection import Cascades, Face
from qface_torch.detection.cascades import haar
from qface_torch.detection.cascades.views import Pyramid

NOSE = (46, 66)  # of an ORL face, whose box is about as wide as its 92 pixels


def collage(size, faces, ground=45):
    """A photo of (pixels, x, y, zoom) faces, and the place of each nose."""
    photo = Image.new("RGB", size, (ground,) * 3)
    for pixels, x, y, zoom in faces:
        photo.paste(Image.fromarray(pixels).resize((round(92 * zoom), round(112 * zoom))), (x, y))
    return np.array(photo), [(x + NOSE[0] * zoom, y + NOSE[1] * zoom) for _, x, y, zoom in faces]


def assert_one_box_each(faces, noses):
    assert len(faces) == len(noses)
    for nose in noses:
        assert min(np.hypot(*np.subtract(f.centre, nose)) / f.width for f in faces) < 0.25


@pytest.fixture(scope="module")
def near_and_far(orl):
    far = [(orl[n, 0], 420 + 130 * (n % 4), 60 + 220 * (n // 4), 0.55) for n in range(8)]
    return collage((960, 540), [(orl[12, 0], 20, 60, 3.6), *far])


@pytest.fixture(scope="module")
def portrait(orl):
    return collage((400, 300), [(orl[4, 0], 200, 30, 1.7)])


def test_a_near_face_hides_no_far_one(near_and_far):
    photo, noses = near_and_far
    faces = Cascades()(photo)
    assert_one_box_each(faces, noses)
    assert [face.width for face in faces] == sorted((face.width for face in faces), reverse=True)
    assert all(0.5 < face.confidence < 1 for face in faces)


def test_min_face_leaves_out_smaller_faces(near_and_far):
    photo, noses = near_and_far
    assert_one_box_each(Cascades(min_face=80)(photo), noses[:1])
    assert Cascades(min_face=2000)(photo) == []


def test_min_face_finds_faces_under_the_default_size(orl):
    photo, noses = collage((320, 240), [(orl[n, 0], 40 + 90 * n, 90, 0.18) for n in range(3)])
    assert Cascades()(photo) == []
    assert_one_box_each(Cascades(min_face=12)(photo), noses)


@pytest.mark.parametrize("tint", [(0.6, 1, 0.6), (0.5, 0.7, 1), (0.12, 0.12, 0.12)])
def test_faces_are_found_in_green_blue_and_dim_light(near_and_far, tint):
    photo, noses = near_and_far
    assert_one_box_each(Cascades()((photo * tint).astype(np.uint8)), noses)


def test_dark_faces_are_found_beside_light_ones(orl):
    faces = [(orl[n, 0] // (1 + 2 * (n % 2)), 30 + 100 * n, 200, 0.7) for n in range(6)]
    photo, noses = collage((640, 480), faces, ground=200)
    assert_one_box_each(Cascades()(photo), noses)


@pytest.mark.parametrize("quarters", [1, 2, 3])
@pytest.mark.parametrize("picture", ["portrait", "near_and_far"])
def test_a_turned_photo_is_righted(picture, quarters, request):
    photo, noses = request.getfixturevalue(picture)
    marks = np.zeros(photo.shape[:2], bool)
    for x, y in noses:
        marks[round(y), round(x)] = True
    faces = Cascades()(np.rot90(photo, -quarters))  # clockwise
    assert_one_box_each(faces, np.argwhere(np.rot90(marks, -quarters))[:, ::-1])
    assert {round(face.tilt / 90) for face in faces} == {quarters}


@pytest.mark.parametrize("degrees", [-28, 28])
def test_a_tilted_head_has_its_tilt(orl, degrees):
    photo, _ = collage((400, 400), [(orl[4, 0], 122, 88, 1.7)])
    (upright,) = Cascades()(photo)
    (tilted,) = Cascades()(np.array(Image.fromarray(photo).rotate(-degrees, fillcolor=(45,) * 3)))
    assert tilted.tilt - upright.tilt == pytest.approx(degrees, abs=10)


def test_the_box_is_that_of_opencvs_own_search(orl):
    """Galleries keep their templates, so the framing of a plain portrait must not drift."""
    plain = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
    overlaps = []
    for person in range(0, 40, 5):
        photo, _ = collage((320, 240), [(orl[person, 0], 100, 40, 1.4)])
        (box,) = plain.detectMultiScale(photo[..., 0].copy(), 1.1, 3, minSize=(70, 70))
        overlaps.append(Cascades()(photo)[0].overlap(Face(*box)))
    assert min(overlaps) > 0.75
    assert np.mean(overlaps) > 0.85


def test_a_half_hidden_face_has_less_confidence(portrait):
    photo, ((x, y),) = portrait
    masked = photo.copy()
    masked[round(y) + 15 : round(y) + 60, round(x) - 45 : round(x) + 45] = 230
    assert Cascades()(masked)[0].confidence < Cascades()(photo)[0].confidence


@pytest.mark.parametrize("shape", [(240, 320), (16, 16), (1, 1), (3, 500)])
def test_noise_has_no_face(shape):
    assert Cascades()(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)) == []


def test_every_face_along_a_strip_is_found_in_little_memory(orl):
    photo, noses = collage((6000, 120), [(orl[n % 5, 0], 150 * n, 15, 0.8) for n in range(40)])
    Cascades()(photo[:, :150])  # reads the cascades
    tracemalloc.start()
    faces = Cascades()(photo)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_one_box_each(faces, noses)
    assert peak < 5 * photo.nbytes


@pytest.mark.skipif(sys.platform != "linux", reason="reads the address space from /proc")
def test_a_wide_strip_and_then_a_tall_one_fit_in_a_small_address_space():
    program = """
import pathlib, resource, cv2, numpy as np
from qface_torch.detection import Cascades
cv2.setNumThreads(1)
strip = np.zeros((20, 8000, 3), np.uint8)
Cascades()(strip[:, :20])
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300_000_000,) * 2)
assert Cascades()(strip) == Cascades()(strip.transpose(1, 0, 2)) == []
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


def test_threads_get_the_same_faces_as_one_alone(portrait, near_and_far):
    photos = [portrait[0], near_and_far[0]] * 3
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(Cascades(), photos))
    assert together == [Cascades()(photo) for photo in photos[:2]] * 3


def test_threads_that_take_turns_read_no_more_cascades(portrait, monkeypatch):
    expected = Cascades()(portrait[0])
    monkeypatch.delattr(cv2, "CascadeClassifier")
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(threading.get_ident).result() != threading.get_ident()
        assert thread.submit(Cascades(), portrait[0]).result() == expected


@pytest.mark.parametrize("lacks", ["class", "files", "data"])
def test_an_opencv_without_cascades_is_named_in_one_line(portrait, lacks, monkeypatch, tmp_path):
    haar._idle.clear()
    if lacks == "files":
        monkeypatch.setattr(cv2.data, "haarcascades", str(tmp_path))
    else:
        monkeypatch.delattr(cv2, {"class": "CascadeClassifier", "data": "data"}[lacks])
    with pytest.raises(QFaceError, match=r"^OpenCV .* opencv-contrib-python-headless$"):
        Cascades()(portrait[0])


@pytest.mark.parametrize(("zoom", "tilt", "mirrored"), [(1.5, 0, 0), (0.4, 25, 0), (0.2, -15, 1)])
def test_a_view_places_its_pixels_in_the_picture(zoom, tilt, mirrored):
    grey = np.zeros((301, 403), np.uint8)
    grey[110:150, 220:260] = 255
    view = Pyramid(grey).view((200, 150), (250, 200), zoom, tilt, mirrored)
    moments = cv2.moments(view.pixels)
    middle = [moments[axis] / moments["m00"] + 0.5 for axis in ("m10", "m01")]
    side = (moments["m00"] / 255) ** 0.5
    assert view.placed(np.array([[*middle, side]]))[0] == pytest.approx([240, 130, 40], abs=0.4)
