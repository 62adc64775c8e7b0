"""The MPIK heads: a user's own copy, or a rendered stand-in of the same shape."""

import re
from pathlib import Path

from ..basics.errors import QFaceError, require, warn
from ..basics.text import person_name
from ..data.folders import find_photos
from ..data.manifests import view_name
from ..data.samples import Sample
from .heads import Head

VIEWS = (-90, -60, -30, 0, 30, 60, 90)
PATTERN = r"(?P<person>[^/]+?)[_/](?P<view>[-+]?\d+)\.\w+$"


def read_mpik(root: Path, pattern: str = PATTERN) -> list[Sample]:
    """The photos under ``root``, with ``person`` and ``view`` found in each path by ``pattern``."""
    require(root.is_dir(), f"{root}: no such folder")
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise QFaceError(f"dataset.pattern is not a regular expression: {error}") from None
    require("person" in expression.groupindex, "dataset.pattern needs a (?P<person>...) group")
    found = {p: expression.search(p.relative_to(root).as_posix()) for p in find_photos(root)}
    samples = [
        Sample(
            path, person_name(m["person"]), str(path), view_name(m.groupdict().get("view") or "")
        )
        for path, m in found.items()
        if m
    ]
    require(samples, f"{root}: no photo's path matches dataset.pattern, {pattern}")
    if skipped := [path for path, match in found.items() if not match]:
        warn(
            f"skipped {len(skipped)} photos that do not match dataset.pattern, such as {skipped[0]}"
        )
    return samples


def render_standin(people: int, size: int) -> list[Sample]:
    """``people`` seeded heads, each seen from MPIK's seven angles."""
    samples = []
    for number in range(people):
        person = f"head{number:03}"
        for view, pixels in zip(VIEWS, Head(number, size).render(VIEWS), strict=True):
            samples.append(Sample(pixels, person, f"{person}/{view}", str(view)))
    return samples
