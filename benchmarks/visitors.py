"""Fit the ``caution`` of ``qface``'s check, leaving one set out at a time.

A visitor is one person of a set, enrolled among fifteen of another. The strangers are from the
visitor's set. The caution is the least at which each set that is fitted on names few enough.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from qface_torch.data.manifests import read_manifest
from qface_torch.nn import FaceCheck

from .common import markdown, parser
from .galleries import Encoder, FaceSet, Person, default_limit, face_sets, from_manifest

CAUTIONS = np.arange(0, 0.101, 0.01)
HOSTS = 15
VISITORS = 28  # of each set: four among each of the others
STRANGERS = 60
# Other sets have named ten times the share of the worst of these, and must stay within 3%.
FITTED_RATE = 0.003


def listed(manifest: Path, crops: bool, **labels: str) -> FaceSet:
    """Of each person's first six photos with those labels, every other one is enrolled."""
    photos = defaultdict(list)
    for sample in read_manifest(manifest):
        if labels.items() <= sample.extras.items():
            photos[sample.person].append(sample)
    read = [[sample.read().pixels for sample in own[:6]] for own in list(photos.values())[:100]]
    return FaceSet([Person(own[::2], own[1::2] or own) for own in read], crops)


def all_sets(faces: Path) -> dict[str, FaceSet]:
    return face_sets(faces) | {
        "Yale B": listed(faces / "yaleb/lighting.csv", True, lighting="1"),
        "LFW": from_manifest(faces / "lfw/three_each.csv", 100),
        "CFP": from_manifest(faces / "cfp/frontal.csv", 100),
        "FG-NET": listed(faces / "fgnet/ages.csv", False),
        "FairFace": listed(faces / "fairface/strangers.csv", True),
    }


def visits(away: FaceSet, homes: list[FaceSet], encoder: Encoder) -> Iterator[np.ndarray]:
    """For each visit, ``(cautions, 2)``: the shares of strangers named, and of the visitor."""
    seen = [person for person in away.people if encoder.sees(person.enrolled[0], person.probes[0])]
    for number in range(VISITORS):
        visitor = seen[number % len(seen)]
        hosts = [p for p in homes[number % len(homes)].people if encoder.sees(p.enrolled[0])]
        others = [person for person in seen if person is not visitor]
        strangers = [photo for n in range(4) for p in others for photo in p.probes[n : n + 1]]
        model = encoder.fitted([visitor, *hosts[:HOSTS]])
        limit = default_limit(model)
        shares = []
        for caution in CAUTIONS:
            model.check = FaceCheck(caution=float(caution))
            mistaken = encoder.best(model, strangers[:STRANGERS])[0] > limit
            named = encoder.own(model, [visitor]) > limit
            shares.append([mistaken.float().mean(), named.float().mean()])
        yield np.array(shares)


def main() -> None:
    options = parser(__doc__)
    arguments = options.parse_args()
    if not arguments.faces:
        options.error("this needs --faces")
    sets = all_sets(arguments.faces)
    encoder = Encoder.of("qface", False)
    for faces in sets.values():  # so that each photo is cut out as its own set needs
        own = Encoder(Encoder.of("qface", faces.crops).pipeline, encoder.seen)
        own([photo for person in faces.people for photos in person for photo in photos])
    with torch.no_grad():
        rates = {
            name: np.mean(
                list(visits(away, [s for s in sets.values() if s is not away], encoder)), 0
            )
            for name, away in sets.items()
        }

    def fitted(left_out: str = "") -> int:
        worst = np.max([shares[:, 0] for name, shares in rates.items() if name != left_out], 0)
        return int(np.argmax(worst <= max(FITTED_RATE, worst.min())))

    def row(name: str) -> list[str]:
        steps = 0, fitted(name)
        cells = [f"{100 * rates[name][step, 0]:.1f}" for step in steps]
        known = [f"{100 * rates[name][step, 1]:.1f}" for step in steps]
        one_photo_each = name == "FairFace"
        return [
            name,
            f"{CAUTIONS[fitted(name)]:.2f}",
            *cells,
            *(["", ""] if one_photo_each else known),
        ]

    columns = ["Left out", "Caution", "Strangers named: no caution", "with it"]
    markdown([*columns, "Visitor named: no caution", "with it"], map(row, rates))
    print(f"\nFitted on every set, the caution is {CAUTIONS[fitted()]:.2f}.")


if __name__ == "__main__":
    main()
