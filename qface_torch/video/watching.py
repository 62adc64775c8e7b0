"""``watch``: a source's frames, through the tracker, to whoever wants the answers."""

import math
import os
import threading
from collections.abc import Generator
from contextlib import ExitStack, closing
from numbers import Real
from pathlib import Path
from typing import Protocol

from ..basics.errors import QFaceError, require, warn
from ..basics.files import require_free
from ..recognition import Snapshot
from .appearances import Appearance
from .footage import USUAL_RATE, Footage
from .sources import Source, open_source
from .tracking import Tracker

RECONNECT = 60.0  # seconds


class Watched(Protocol):
    """What watching needs of a ``Gallery``."""

    def snapshot(
        self, *, fpir: float | None, threshold: float | None, min_face: int | None
    ) -> Snapshot: ...


def watch(
    gallery: Watched,
    source: Source,
    *,
    fpir: float | None = None,
    threshold: float | None = None,
    min_face: int | None = None,
    annotate: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    fps: float = USUAL_RATE,
    reconnect: float = RECONNECT,
    stop: threading.Event | None = None,
) -> Generator[Appearance, None, None]:
    """An :class:`Appearance` for each time that a face comes into view.

    A file or a list gives each one once it is over. A camera, a stream or a generator gives it as
    soon as the face is clear. A source that is cut off or lost gives what it has, and then raises
    ``QFaceError``. Every answer is from the gallery as it was at this call.

    Args:
        source: a video file, a camera's number, a stream's URL, or an iterable of RGB frames.
        fpir, threshold: either, in place of the gallery's own. The rate is for each appearance.
        min_face: the width in pixels of the smallest face to look for.
        annotate: a new video file to write, with boxes and names.
        overwrite: whether that may replace a file.
        fps: the frames a second of an iterable.
        reconnect: the seconds for which to keep trying a lost camera or stream.
        stop: ends the watch when another thread sets it.

    Example:
        >>> import numpy as np
        >>> from qface_torch import Gallery
        >>> from qface_torch.data.orl import orl_faces
        >>> frame = np.pad(orl_faces()[0, 0], 160)
        >>> gallery = Gallery("qface", detect="always")
        >>> _ = gallery.enroll("s1", frame)
        >>> [(seen.person, seen.start, seen.end) for seen in watch(gallery, [frame] * 3, fps=10)]
        [('s1', 0.0, 0.2)]
    """
    require(isinstance(fps, Real) and 0 < fps < math.inf, f"fps must be above 0, not {fps!r}")
    snapshot = gallery.snapshot(fpir=fpir, threshold=threshold, min_face=min_face)
    copy = None if annotate is None else Path(annotate)
    if copy:
        require_free(copy, [source], overwrite)
    stop = stop or threading.Event()
    return appearances(snapshot, open_source(source, fps, reconnect, stop), copy, stop)


def appearances(
    snapshot: Snapshot, footage: Footage, copy: Path | None, stop: threading.Event
) -> Generator[Appearance, None, None]:
    """What :func:`watch` gives, for a source that is already open."""
    if snapshot.pipeline.kind == "crops" and snapshot.pipeline.model.alignment == "head":
        warn("this gallery holds ready-made crops, which faces in video may not match")
    tracker = Tracker(snapshot, footage.live)
    with ExitStack() as opened:
        frames = opened.enter_context(closing(footage.frames))
        annotator = None
        if copy:
            from .annotating import Annotator

            annotator = opened.enter_context(closing(Annotator(copy, footage)))
        try:
            for frame in frames:
                answers = tracker.see(frame)
                if annotator:
                    annotator.add(frame, tracker.tracks)
                yield from answers
                if stop.is_set():
                    break
        except (QFaceError, KeyboardInterrupt):
            yield from tracker.finish()
            raise
        yield from tracker.finish()
