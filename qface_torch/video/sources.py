"""From whatever a user calls a video to its frames."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Sized
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from ..basics.errors import ignoring, require
from ..data.images import MAX_PIXELS, MIN_SIDE, FileBytes, read_image
from ..data.images import Source as Image
from .footage import Footage, Frame
from .live import Receiver, open_camera
from .urls import is_url, without_secrets

Source = str | os.PathLike[str] | int | Iterable[Image]

MOST_CAMERAS = 100  # OpenCV reads a larger number as the choice of a driver


def open_source(source: Source, fps: float, reconnect: float, stop: threading.Event) -> Footage:
    """Open a file, a camera, a stream or an iterable of images, as :func:`watch` describes."""
    require(
        isinstance(reconnect, Real) and reconnect >= 0,
        f"reconnect must be 0 or more seconds, not {reconnect!r}",
    )
    if isinstance(source, str) and source.isdecimal() and not os.path.exists(source):
        source = int(source)
    if isinstance(source, Integral):
        number = int(source)
        require(0 <= number < MOST_CAMERAS, f"camera {number}: there is no such camera")
        return _kept_open(partial(open_camera, number), f"camera {number}", reconnect, stop)
    if isinstance(source, str | os.PathLike):
        from .decoding import open_file, open_url

        name = os.fspath(source)
        if is_url(name):
            return _kept_open(partial(open_url, name), without_secrets(name), reconnect, stop)
        return open_file(Path(name))
    require(
        isinstance(source, Iterable) and not isinstance(source, FileBytes) and not _is_file(source),
        "a video must be a path, a camera's number, a URL or an iterable of frames, "
        f"not {type(source).__name__}",
    )
    assert isinstance(source, Iterable)
    if isinstance(source, Sized):
        return Footage(_timed(source, fps), False, fps, len(source) / fps)
    return Footage(_timed(source, fps), True, fps)


def _is_file(source: object) -> bool:
    return hasattr(source, "read")


def _kept_open(
    connect: Callable[[], Footage], name: str, patience: float, stop: threading.Event
) -> Footage:
    first = connect()
    if not first.live:
        return first
    return first._replace(frames=Receiver(connect, name, patience, stop).frames(first))


def _timed(images: Iterable[Any], fps: float) -> Generator[Frame, None, None]:
    for number, image in enumerate(images):
        yield Frame(number / fps, partial(_rgb, image, number))


def _rgb(image: Any, number: int) -> np.ndarray:
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        require(image.size, f"frame {number}: is empty")
        return np.ascontiguousarray(image)
    with ignoring("blank_image"):  # no fault in a video, which may fade to black
        return read_image(image, MAX_PIXELS, f"frame {number}").pixels
    return np.zeros((MIN_SIDE, MIN_SIDE, 3), np.uint8)
