"""A name is given for the face, and not for what a stranger shares with someone enrolled."""

from pathlib import Path

import pytest
import torch

from benchmarks.galleries import Encoder, Person, orl
from benchmarks.scenes import Scene, Scenes, rates, room
from qface_torch import Gallery
from qface_torch.models import QFace
from qface_torch.nn.face_check import Evidence, FaceCheck, within_face

SCENES = Scenes(orl(), galleries=2)


@pytest.fixture(scope="module")
def encoder():
    return Encoder.of("qface", crops=True)


@pytest.mark.parametrize("kind", SCENES.kinds())
def test_strangers_stay_unknown_in_every_kind_of_scene(kind, encoder):
    named, mistaken = rates(encoder, list(SCENES.kinds()[kind]()))
    assert named >= 0.6
    assert mistaken <= 0.04


def test_a_visitor_lends_no_name_to_others_from_their_room(encoder):
    def there(photos):
        return [room(photo, SCENES.face(photo)) for photo in photos]

    visitor = Person(*map(there, SCENES.members[1]))
    hosts = [Person(person.enrolled, []) for person in SCENES.members[2:]]
    named, mistaken = rates(encoder, [Scene([visitor, *hosts], there(SCENES.strangers))])
    assert named >= 0.6
    assert mistaken <= 0.04


@pytest.mark.parametrize("kind", ["hat", "grafts"])
def test_these_scenes_deceive_the_margin_alone(kind):
    unchecked = Encoder(Gallery(QFace(check=None), detect="never").pipeline)
    assert rates(unchecked, list(SCENES.kinds()[kind]()))[1] > 0.2


def test_the_check_only_lowers_scores_and_keeps_their_order(encoder):
    checked = encoder.fitted(SCENES.members)
    unchecked = QFace(check=None).fit(checked.templates, checked.labels)
    probes = encoder(SCENES.strangers[:20])[0]
    fall = unchecked.score(probes) - checked.score(probes)
    assert torch.allclose(fall, fall[:, :1], atol=1e-5)
    assert fall.min() >= 0
    assert fall.max() > 0.05


def test_the_face_is_the_middle_of_the_crop():
    weights = within_face(torch.eye(42).view(42, 7, 6)).view(7, 6)
    assert weights[2:6, 1:5].sum() > 0.95
    assert weights.sum().item() == pytest.approx(1)
    assert torch.allclose(weights, weights.flip(1))


def test_a_gallery_of_format_1_has_the_check_too():
    gallery = Gallery.load(Path(__file__).parents[1] / "store/fixtures/format-1-qface.qface")
    limit = gallery.index.calibration.raw_score(2)
    assert gallery.model.check is not None
    assert limit >= gallery.model.prior().floor - 1e-9


def test_the_check_asks_more_only_of_a_face_with_no_peers():
    def surplus(check, best_rival):
        face, head, plainness, energy, symmetry = torch.tensor([0.9, 0.4, 0.5, 1, 0])[:, None, None]
        rivals, best = torch.full((1, 5), 0.3), torch.tensor([[best_rival]])
        return float(check.surplus(Evidence(face, head, plainness, energy, symmetry, rivals, best)))

    usual = surplus(FaceCheck(caution=0), 0.3)
    assert surplus(FaceCheck(), 0.6) == usual
    assert surplus(FaceCheck(), 0.3) == pytest.approx(usual - FaceCheck.caution)
