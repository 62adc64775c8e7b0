"""What every source of video gives: upright frames, each with its time."""

from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

USUAL_RATE = 30.0  # frames a second, for a source that does not say


class Frame(NamedTuple):
    """``pixels()`` gives upright ``(H, W, 3)`` uint8 RGB. Many frames are never converted."""

    time: float  # seconds
    pixels: Callable[[], np.ndarray]


class Footage(NamedTuple):
    """An open source. Closing ``frames`` releases it."""

    frames: Generator[Frame, None, None]
    live: bool  # whether it goes on without waiting for its reader
    rate: float = USUAL_RATE
    seconds: float | None = None  # its length, if that is known
