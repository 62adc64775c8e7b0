"""OpenCV's Haar cascades: reading them, cutting them short, and sharing them among threads."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...basics.errors import require

WINDOW = 20  # the side of every cascade that we use, in pixels
SIZE_STEP = 1.15  # from one size of window to the next
# Most of a scan's time goes in the first few stages. A short cascade raises their thresholds by
# this margin, which nearly halves the time and loses few faces.
EARLY_STAGES = 4
EARLY_MARGIN = 0.5
NO_CASCADES = (
    f"OpenCV {cv2.__version__} as installed has no Haar cascades, so another wheel has probably "
    "replaced ours: pip uninstall every opencv-* package, then pip install "
    "opencv-contrib-python-headless"
)


class Cascade(NamedTuple):
    """One of OpenCV's cascades, or only its first ``stages``, which let more windows through."""

    name: str
    stages: int | None = None

    def windows(self, grey: np.ndarray, least: int, most: int, neighbours: int = 0) -> np.ndarray:
        """The windows of ``least`` to ``most`` pixels that pass: ``(N, 3)`` centre x, y and size.

        With ``neighbours``, OpenCV merges windows, and keeps those merged from more than that.
        """
        try:
            classifier = _idle[self].pop()
        except IndexError:
            classifier = _read(self)
        boxes = classifier.detectMultiScale(
            grey, SIZE_STEP, neighbours, minSize=(least, least), maxSize=(most, most)
        )
        _idle[self].append(classifier)
        # OpenCV's threads report in no fixed order.
        x, y, size, _ = np.reshape(sorted(map(tuple, boxes)), (-1, 4)).T
        return np.column_stack([x + size / 2, y + size / 2, size])


# A classifier keeps state while it scans, so each scan borrows one. There are never more of them
# than there have been scans at one moment, however many threads come and go.
_idle: defaultdict[Cascade, list[Any]] = defaultdict(list)


def _read(cascade: Cascade) -> Any:
    opencv: Any = cv2  # its type stubs lack the cascades
    require(hasattr(opencv, "CascadeClassifier") and hasattr(opencv, "data"), NO_CASCADES)
    path = Path(opencv.data.haarcascades, f"haarcascade_{cascade.name}.xml")
    require(path.is_file(), NO_CASCADES)
    text = path.read_text("utf-8")
    if cascade.stages:
        text = _shortened(text, cascade.stages)
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    classifier = opencv.CascadeClassifier()
    classifier.read(storage.getFirstTopLevelNode())
    return classifier


def _shortened(xml: str, stages: int) -> str:
    """A cascade's file with only its first ``stages``, and the early ones made stricter."""
    starts = [match.start() for match in re.finditer(r"<_>\s*<maxWeakCount>", xml)]
    short = xml[: starts[stages]] + xml[xml.index("</stages>") :]
    threshold = r"(?<=<stageThreshold>)[^<]+"
    return re.sub(threshold, lambda t: str(float(t[0]) + EARLY_MARGIN), short, count=EARLY_STAGES)
