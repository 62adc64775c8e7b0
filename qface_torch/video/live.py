"""Sources that do not wait: their frames are dropped rather than queued, and they reconnect."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial

import cv2

from ..basics.errors import QFaceError, require, warn
from .footage import Footage, Frame

BACKLOG = 8  # frames that may wait, so that a burst is not all lost
STALE = 0.1  # seconds after its arrival at which a frame is dropped, if there is a newer one
RETRY = 0.5  # seconds between attempts to reconnect
POLL = 0.1  # seconds between looks at whether to stop


def open_camera(number: int) -> Footage:
    """One connection to a camera of this machine."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(number)
    cv2.utils.logging.setLogLevel(level)
    require(camera.isOpened(), f"camera {number}: could not be opened")

    def frames() -> Generator[Frame, None, None]:
        try:
            while (grabbed := camera.read())[0]:
                yield Frame(time.monotonic(), partial(cv2.cvtColor, grabbed[1], cv2.COLOR_BGR2RGB))
        finally:
            camera.release()

    return Footage(frames(), live=True)


class Receiver:
    """Reads a live source in a thread of its own, and hands over only its newest frames.

    Args:
        connect: opens the source again. Its frames are timed by ``time.monotonic``.
        patience: the seconds for which to keep trying, once the source is lost.
        stop: ends the frames when it is set.
    """

    def __init__(
        self, connect: Callable[[], Footage], name: str, patience: float, stop: threading.Event
    ) -> None:
        self.connect = connect
        self.name = name
        self.patience = patience
        self.stop = stop
        self.waiting: deque[tuple[float, Frame]] = deque(maxlen=BACKLOG)
        self.arrived = threading.Event()
        self.closed = threading.Event()
        self.failure: Exception | None = None
        self.lead = -math.inf  # seconds by which the latest frame's time was ahead of its arrival

    def frames(self, first: Footage) -> Generator[Frame, None, None]:
        """The frames of ``first`` and of every later connection, in seconds since the first."""
        reader = threading.Thread(target=self._read, args=(first,), daemon=True)
        reader.start()
        origin = None
        clock = 0.0
        try:
            while not self.stop.is_set() and (reader.is_alive() or self.waiting):
                self.arrived.clear()
                if not self.waiting:
                    self.arrived.wait(POLL)
                    continue
                arrival, frame = self.waiting.popleft()
                origin = frame.time if origin is None else origin
                if not self.waiting or time.monotonic() - arrival < STALE:
                    clock = max(clock, frame.time - origin)
                    yield Frame(clock, frame.pixels)
        finally:
            self.closed.set()
            reader.join(RETRY)
        if self.failure and not self.stop.is_set():
            raise self.failure

    def _read(self, first: Footage) -> None:
        try:
            self._receive(first)
            while not self.closed.is_set():
                self._reconnect()
        except Exception as error:  # for the thread that is watching to raise
            self.failure = error

    def _reconnect(self) -> None:
        """Return once a new connection has given frames, and has been lost in its turn."""
        require(self.patience, f"{self.name}: was lost")
        warn(f"{self.name}: was lost; reconnecting")
        deadline = time.monotonic() + self.patience
        while not self.closed.wait(RETRY):
            with suppress(QFaceError):
                if self._receive(self.connect()):
                    return
            require(
                time.monotonic() < deadline,
                f"{self.name}: was lost, and did not come back in {self.patience:g} seconds",
            )

    def _receive(self, footage: Footage) -> bool:
        """Read one connection to its end. Whether it gave any frame.

        A burst puts a stream's clock ahead. The next connection goes on from there, since the
        tracker would search no frame while time stood still.
        """
        shift = None
        with closing(footage.frames) as frames:
            for frame in frames:
                if self.closed.is_set():
                    break
                arrival = time.monotonic()
                if shift is None:
                    shift = max(arrival + self.lead - frame.time, 0)
                self.lead = frame.time + shift - arrival
                self.waiting.append((arrival, Frame(frame.time + shift, frame.pixels)))
                self.arrived.set()
        return shift is not None
