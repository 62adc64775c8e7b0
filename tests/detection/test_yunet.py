"""Clear faces that are easily missed: in very large photos, in masks, and tightly cut."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.galleries import orl as orl_people
from benchmarks.scenes import ORL_FACE, mask
from qface_torch import Gallery
from qface_torch.data.samples import Sample
from qface_torch.detection import YuNet


@pytest.mark.parametrize(
    ("size", "zooms"), [((12000, 1200), [1.1] * 6), ((5000, 3000), [0.8] * 2 + [0.65] * 4)]
)
def test_every_clear_face_of_a_panorama_or_a_crowd_is_found(size, zooms, weights, orl, tmp_path):
    photo = Image.new("L", size, 45)
    for person, zoom in enumerate(zooms):
        face = Image.fromarray(orl[person, 0]).resize((round(92 * zoom), round(112 * zoom)))
        photo.paste(face, (300 + person * size[0] // 7, 500))
    photo.save(tmp_path / "a.jpg", quality=95)
    crops = Gallery("sface").pipeline.crops(Sample(tmp_path / "a.jpg", "", "a"))
    assert sorted(int(crop.face.x * 7 / size[0]) for crop in crops) == list(range(6))


def test_faces_in_masks_are_found_upright(weights):
    found = [YuNet()(mask(person.enrolled[0], ORL_FACE)) for person in orl_people().people]
    assert sum(len(faces) == 1 and abs(faces[0].tilt) < 30 for faces in found) >= 39


def test_trying_other_ways_up_never_loses_a_face(weights, orl):
    for photo in orl[:, 0]:
        tight = np.dstack([photo[38:100, 18:74]] * 3)
        assert YuNet()(tight) or not YuNet(sideways=False)(tight)
