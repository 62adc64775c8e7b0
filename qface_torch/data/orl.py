"""The ORL faces: 40 people, 10 grey photos each, by AT&T Laboratories Cambridge.

F. Samaria and A. Harter, "Parameterisation of a stochastic model for human face identification",
2nd IEEE Workshop on Applications of Computer Vision, 1994. In the bundled copy, about 340 of the
4.1 million pixels read 10 where the official archive has 13.
"""

from pathlib import Path

import numpy as np

from ..basics.errors import require
from .folders import find_photos
from .samples import Sample


def orl_faces() -> np.ndarray:
    """The bundled pixels: ``(40, 10, 112, 92)`` uint8."""
    with np.load(Path(__file__).with_name("orl.npz")) as archive:
        return archive["faces"]


def read_orl(root: Path | None = None) -> list[Sample]:
    """The bundled faces or, under ``root``, the archive's ``s1/1.pgm`` … ``s40/10.pgm``."""
    if root is None:
        return [
            Sample(face, f"s{person}", f"s{person}/{number}")
            for person, faces in enumerate(orl_faces(), 1)
            for number, face in enumerate(faces, 1)
        ]
    require(root.is_dir(), f"{root}: no such folder")
    photos = [path for folder in root.glob("s[0-9]*") for path in find_photos(folder)]
    require(photos, f"{root}: has no photos in folders s1, s2 and so on")
    # In numeric order, so that a seed splits the archive as it splits the bundled copy.
    photos.sort(key=lambda path: [(len(part), part) for part in path.parts])
    return [Sample(path, path.relative_to(root).parts[0], str(path)) for path in photos]
