"""Files and streams, decoded by FFmpeg through PyAV."""

import os
import time
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ..basics.errors import QFaceError, require
from ..data.images import PHOTO_SUFFIXES
from .footage import USUAL_RATE, Footage, Frame
from .urls import without_secrets

SCHEMES = ("http", "https", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "srt", "tcp", "udp")
MAX_PIXELS = 8192 * 4320  # of a frame
TIMEOUT = 5.0  # seconds of silence after which a stream counts as lost
PROBE = 100_000  # microseconds of a stream that FFmpeg studies before it gives a frame
SHORTFALL = 0.2  # seconds by which a whole file may end before its stated length
LARGEST_STEP = 1.0  # seconds between a stream's frames, beyond which its clock has jumped
# A tag need not be UTF-8. PyAV 19 allows that, and has dropped the option that asked for it.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}
TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # which FFmpeg would draw as a video


def open_file(path: Path) -> Footage:
    """The frames of a file. If it is cut off or damaged, they end in an error."""
    require(path.exists(), f"{path}: no such file")
    require(not path.is_dir(), f"{path}: is a folder, not a video")
    require(
        path.suffix.lower() not in PHOTO_SUFFIXES - {".gif"},
        f"{path}: is a photo, not a video",
        "is_photo",
    )
    require(os.access(path, os.R_OK), f"{path}: Permission denied")
    try:
        # The prefix keeps FFmpeg from taking a colon in the name for a protocol.
        container = av.open(f"file:{path}", **ANY_TAGS)
    except av.FFmpegError:
        raise QFaceError(f"{path}: is not a video, or is cut off before its index") from None
    return _Decoder(container, str(path)).recording()


def open_url(url: str) -> Footage:
    """One connection to a stream. An address that serves a whole file is read as that file."""
    name = without_secrets(url)
    scheme, _, rest = url.partition("://")
    require(scheme.lower() in SCHEMES, f"{name}: a stream must be one of {', '.join(SCHEMES)}")
    options = {"analyzeduration": str(PROBE), "fpsprobesize": "0", "rtsp_flags": "prefer_tcp"}
    try:
        container = av.open(
            f"{scheme.lower()}://{rest}", options=options, timeout=TIMEOUT, **ANY_TAGS
        )
    except av.FFmpegError as error:  # whose own message has the whole address
        cause = "no answer" if isinstance(error, av.ExitError) else error.strerror
        raise QFaceError(f"{name}: could not be opened: {cause}") from None
    decoder = _Decoder(container, name)
    return decoder.recording() if container.duration else decoder.stream()


class _Decoder:
    """The first video of an open container."""

    def __init__(self, container: Any, name: str) -> None:
        self.container = container
        self.name = name
        try:
            self.video = self._first_video()
        except QFaceError:
            container.close()
            raise
        self.rate = float(self.video.guessed_rate or USUAL_RATE)
        self.aspect = float(self.video.sample_aspect_ratio or 1)  # of one pixel
        self.converter = VideoReformatter()  # shared, since setting one up costs five conversions
        self.reached = 0.0  # seconds, by any stream: the sound may outlast the picture
        self.damaged = False

    def recording(self) -> Footage:
        # Quicker, but it holds frames back, so not for a stream.
        self.video.codec_context.thread_type = "AUTO"
        seconds = (self.container.duration or 0) / av.time_base
        if self.container.format.name == "avi":  # whose duration FFmpeg fits to what is left
            seconds = float(self.video.frames * self.video.time_base)
        return Footage(self._recorded(seconds), False, self.rate, seconds or None)

    def stream(self) -> Footage:
        return Footage(self._streamed(), True, self.rate)

    def _first_video(self) -> Any:
        cover = av.stream.Disposition.attached_pic
        videos = [s for s in self.container.streams.video if not s.disposition & cover]
        require(
            videos and self.container.format.name not in TEXT_FORMATS,
            f"{self.name}: holds no video",
        )
        codec = videos[0].codec_context
        require(codec, f"{self.name}: its video is of a kind that cannot be decoded")
        require(
            codec.width * codec.height <= MAX_PIXELS,
            f"{self.name}: its frames have over {MAX_PIXELS:,} pixels",
        )
        return videos[0]

    def _recorded(self, seconds: float) -> Generator[Frame, None, None]:
        clock = None
        with self.container:
            for picture, step in self._steps():
                clock = 0.0 if clock is None else clock + step
                yield Frame(clock, partial(self._upright, picture))
        require(clock is not None, f"{self.name}: is cut off or damaged before its first frame")
        require(
            self.reached >= seconds - SHORTFALL - 1 / self.rate,
            f"{self.name}: is cut off after {clock:.1f} of its {seconds:.1f} seconds",
        )
        require(not self.damaged, f"{self.name}: is cut off or damaged, so frames are missing")

    def _streamed(self) -> Generator[Frame, None, None]:
        """Frames timed by ``time.monotonic``, but kept apart when they arrive in a burst."""
        untimed = self.container.format.flags & av.format.Flags.no_timestamps.value
        clock = 0.0
        with self.container:
            for picture, step in self._steps():
                step = 0 if untimed or step > LARGEST_STEP else step
                clock = max(clock + step, time.monotonic() - (LARGEST_STEP if step else 0))
                yield Frame(clock, partial(self._upright, picture))

    def _steps(self) -> Iterator[tuple[Any, float]]:
        """Each picture, and the seconds since the one before it."""
        last = None
        for count, picture in enumerate(self._pictures()):
            now = picture.time
            timed = now is not None and last is not None and now > last
            yield picture, now - last if timed else 1 / self.rate if count else 0.0
            last = now

    def _pictures(self) -> Iterator[Any]:
        """Every picture that can be decoded. Damage is noted, and passed over."""
        try:
            for packet in self.container.demux():
                if packet.pts is not None or packet.dts is not None:
                    end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
                    self.reached = max(self.reached, float(end * packet.time_base))
                if packet.stream is self.video and packet.size:
                    self.damaged |= packet.is_corrupt
                    yield from self._decoded(packet)
        except av.FFmpegError:
            self.damaged = True
        yield from self._decoded(None)

    def _decoded(self, packet: Any) -> list[Any]:
        try:
            pictures = self.video.decode(packet)
        except av.FFmpegError:
            self.damaged = True
            return []
        for picture in pictures:  # those that the decoder held back come with no time base
            picture.time_base = self.video.time_base
        return pictures

    def _upright(self, picture: Any) -> np.ndarray:
        width = round(self.aspect * picture.width)
        pixels = self.converter.reformat(picture, width, format="rgb24").to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, round(picture.rotation / 90)))
