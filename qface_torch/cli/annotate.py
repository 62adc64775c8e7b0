"""Copies of photos with a box and a name on each face."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from ..basics.files import new_file
from ..data.drawing import Label, draw
from ..data.samples import Sample
from ..recognition import Match

SIDE = 1000  # pixels on the shorter side, down to which a large photo may be shrunk
LEAST_WIDTH = 320  # small crops are enlarged, so that a name fits
QUALITY = 92


def annotate(
    photo: Sample, matches: Sequence[Match], folder: Path, claim: str | None = None
) -> Path:
    """Save ``photo`` with its ``matches`` drawn, under a name that ``folder`` does not hold yet."""
    picture = photo.read(SIDE, matches[0].frame if matches else 0)
    image = Image.fromarray(picture.pixels)
    zoom = max(1, LEAST_WIDTH / image.width)
    image = image.resize((round(zoom * image.width), round(zoom * image.height)))
    draw(image, [label_for(match, claim) for match in matches], zoom * picture.scale)
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=QUALITY)
    stem = "stdin" if photo.name == "-" else Path(photo.name).stem
    with new_file(folder / f"{stem}.jpg") as file:
        file.write(encoded.getvalue())
    return Path(file.name)


def label_for(match: Match, claim: str | None = None) -> Label:
    """Under a ``claim`` the score is the claimed person's, so theirs is the name beside it."""
    if claim is not None and match.person is None:
        return Label(match.box, f"not {claim}  {match.score:.1f}", named=False)
    return Label.of(match.box, match.person, match.score)
