"""Who gets a name when strangers share something with an enrolled person: dir / fpir, in percent.

Hats, masks and rooms are painted around the detected face, so every set can wear them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch

from qface_torch.detection import Cascades, Face

from .common import markdown, parser
from .galleries import Encoder, FaceSet, Person, default_limit, face_sets

ORL_FACE = Face(8, 25, 76, 76)  # about where the cascades put it
GALLERIES = 4  # of each kind
FRAMES = 8  # in a burst
Edit = Callable[[np.ndarray, Face], np.ndarray]


class Scene(NamedTuple):
    people: list[Person]
    strangers: list[np.ndarray]


def _oval(photo: np.ndarray, face: Face, down: float, width: float, height: float) -> np.ndarray:
    """``(H, W, 1)``: 1 inside an oval whose place and half sizes are in face boxes."""
    rows, columns = np.ogrid[: photo.shape[0], : photo.shape[1]]
    x = (columns - face.centre[0]) / (width * face.width)
    y = (rows - face.y - down * face.height) / (height * face.height)
    return np.clip((1 - np.hypot(x, y)) * 20, 0, 1)[..., None]


def _blend(photo: np.ndarray, paint: np.ndarray | Sequence[int], share: np.ndarray) -> np.ndarray:
    return (photo * (1 - share) + np.asarray(paint) * share).clip(0, 255).astype(np.uint8)


def hat(photo: np.ndarray, face: Face) -> np.ndarray:
    crown = _blend(photo, (40, 70, 150), _oval(photo, face, -0.12, 0.55, 0.3))
    return _blend(crown, (20, 30, 80), _oval(photo, face, 0.1, 0.65, 0.1))


def mask(photo: np.ndarray, face: Face) -> np.ndarray:
    return _blend(photo, (205, 225, 240), _oval(photo, face, 0.82, 0.4, 0.27))


def sunglasses(photo: np.ndarray, face: Face) -> np.ndarray:
    for side in (-0.19, 0.19):
        lens = face._replace(x=face.x + side * face.width)
        photo = _blend(photo, (15, 15, 15), _oval(photo, lens, 0.39, 0.17, 0.12))
    return photo


def defocus(photo: np.ndarray, face: Face) -> np.ndarray:
    return cv2.GaussianBlur(photo, (0, 0), face.width / 40)


def room(photo: np.ndarray, face: Face) -> np.ndarray:
    """The same shelves behind every head."""
    blocks = np.random.default_rng(0).integers(20, 240, (20, 14, 3), np.uint8)
    shelves = cv2.resize(blocks, photo.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return _blend(photo, shelves, 1 - _oval(photo, face, 0.42, 0.52, 0.76))


def graft(head: np.ndarray, place: Face, donor: np.ndarray, face: Face) -> np.ndarray:
    """``head``, with the features of ``donor`` in its own skin's tone."""
    zoom = place.width / face.width
    shift = np.array(place.centre) - zoom * np.array(face.centre)
    move = np.column_stack([zoom * np.eye(2), shift])
    moved = cv2.warpAffine(donor, move, head.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    share = _oval(head, place, 0.58, 0.36, 0.44)
    tone = ((head.astype(float) - moved) * share).sum((0, 1)) / share.sum()
    return _blend(head, moved + tone, share)


class Scenes:
    """The galleries of each kind that one set gives. Up to half its people are enrolled."""

    def __init__(self, faces: FaceSet, galleries: int = GALLERIES) -> None:
        self.faces = faces
        self.galleries = galleries
        size = min(15, len(faces.people) // 2)
        self.members = faces.people[:size]
        self.others = faces.people[size:]
        self.strangers = [photo for person in self.others for photo in person.probes[:2]]

    def kinds(self) -> dict[str, Callable[[], Iterator[Scene]]]:
        edits = (hat, mask, sunglasses, defocus, room)
        return {
            "one person": partial(self.few, 1),
            "five people": partial(self.few, 5),
            "bursts": self.bursts,
            "two names": self.two_names,
            **{edit.__name__: partial(self.sharing, edit) for edit in edits},
            "grafts": self.grafts,
        }

    def few(self, size: int) -> Iterator[Scene]:
        for start in range(self.galleries):
            yield Scene(
                (2 * self.members)[start * size % len(self.members) :][:size], self.strangers
            )

    def bursts(self) -> Iterator[Scene]:
        """Five people, each enrolled from frames of one instant."""
        random = np.random.default_rng(0)

        def frame(photo: np.ndarray) -> np.ndarray:
            shaken = np.roll(photo, random.integers(-1, 2, 2), (0, 1))
            return (shaken + random.normal(0, 2, photo.shape)).clip(0, 255).astype(np.uint8)

        filmed = {
            id(p): Person([frame(p.enrolled[0]) for _ in range(FRAMES)], p.probes[:1])
            for p in self.members
        }
        for people, strangers in self.few(5):
            yield Scene([filmed[id(person)] for person in people], strangers)

    def two_names(self) -> Iterator[Scene]:
        """Two people are enrolled twice. Only the others are asked about."""
        twice = [Person(photos, []) for person in self.members[:2] for photos in person]
        yield Scene([*twice, *self.members[2:]], self.strangers)

    def sharing(self, edit: Edit) -> Iterator[Scene]:
        """One person has one more photo, with ``edit``. So has every stranger."""
        strangers = [edit(photo, self.face(photo)) for photo in self.strangers]
        for n, (enrolled, probes) in enumerate(self.members[: self.galleries]):
            owner = Person([*enrolled, edit(enrolled[0], self.face(enrolled[0]))], probes)
            yield Scene([*self.members[:n], owner, *self.members[n + 1 :]], strangers)

    def grafts(self) -> Iterator[Scene]:
        """Strangers' features in the hair of the enrolled."""
        heads = [self.members[n % len(self.members)].probes[0] for n in range(len(self.strangers))]
        pairs = zip(heads, self.strangers, strict=True)
        yield Scene(self.members, [graft(h, self.face(h), d, self.face(d)) for h, d in pairs])

    def visiting(self, home: "Scenes") -> Iterator[Scene]:
        """One of these people is enrolled among ``home``'s. The strangers are from here too."""
        hosts = [Person(person.enrolled, []) for person in home.members]
        for visitor in self.members[: self.galleries]:
            yield Scene([*hosts, visitor], self.strangers)

    def face(self, photo: np.ndarray) -> Face:
        return ORL_FACE if self.faces.crops else Cascades()(photo)[0]


def rates(encoder: Encoder, scenes: Sequence[Scene]) -> tuple[float, float]:
    """dir and fpir at the default threshold."""
    named, mistaken = [], []
    with torch.no_grad():
        for people, strangers in scenes:
            model = encoder.fitted(people)
            limit = default_limit(model)
            named.append(encoder.own(model, people) > limit)
            mistaken.append(encoder.best(model, strangers)[0] > limit)
    return float(torch.cat(named).float().mean()), float(torch.cat(mistaken).float().mean())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--models", nargs="*", default=["sface", "qface"])
    arguments = options.parse_args()
    sets = {name: Scenes(faces) for name, faces in face_sets(arguments.faces).items()}
    kinds = {name: scenes.kinds() for name, scenes in sets.items()}
    if arguments.faces:
        for away, home in ("London", "Pointing'04"), ("Pointing'04", "London"):
            kinds[away]["visitor"] = partial(sets[away].visiting, sets[home])
    columns = [(model, name) for model in arguments.models for name in sets]
    encoders = {(model, name): Encoder.of(model, sets[name].faces.crops) for model, name in columns}

    def cells(kind: str) -> Iterator[str]:
        scenes = {name: list(made[kind]()) for name, made in kinds.items() if kind in made}
        for model, name in columns:
            both = rates(encoders[model, name], scenes[name]) if name in scenes else ()
            yield " / ".join(f"{100 * rate:.1f}" for rate in both)

    every = dict.fromkeys(kind for made in kinds.values() for kind in made)
    header = ["dir / fpir", *(f"`{model}`, {name}" for model, name in columns)]
    markdown(header, ([kind, *cells(kind)] for kind in every))


if __name__ == "__main__":
    main()
