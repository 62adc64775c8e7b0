"""``qface watch``."""

import json
import math
import signal
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from ...basics.errors import QFaceError, require
from ...basics.files import require_free
from ...basics.text import printable
from ...console import say, track
from ...video import Appearance, Attendance
from ...video.footage import USUAL_RATE, Footage, Frame
from ...video.sources import open_source
from ...video.watching import RECONNECT, appearances
from .. import options
from ..options import Arguments, Commands
from ..output import Row, print_rows

Frames = Generator[Frame, None, None]

COLUMNS = ("start", "end", "status", "person", "best_match", "score", "threshold", "frames", "box")
SIGNALLED = 128  # plus the signal's number, is the exit status of a job that was stopped


def register(commands: Commands) -> None:
    parser = options.command(commands, "watch", run, "name the faces in a video, camera or stream")
    options.add_gallery(parser)
    add = parser.add_argument
    add("source", help="a video file, a camera's number, or a stream's URL")
    add("--annotate", type=Path, metavar="FILE.mp4", help="save a copy with boxes and names")
    add("--attendance", type=Path, metavar="FILE.csv", help="save who was present, and when")
    add("--overwrite", action="store_true", help="let those two replace existing files")
    add(
        "--reconnect",
        type=float,
        default=RECONNECT,
        metavar="SECONDS",
        help="how long to keep trying a lost camera or stream (default 60; inf for ever)",
    )
    options.add_threshold(parser)
    options.add_min_face(parser)
    options.add_format(parser)


def run(arguments: Arguments) -> int:
    _require_safe_paths(arguments)
    snapshot = options.load_snapshot(arguments)
    stop = threading.Event()
    footage = open_source(arguments.source, USUAL_RATE, arguments.reconnect, stop)
    began = datetime.now().astimezone() if footage.live else None
    log = _Log(Attendance(snapshot.index.people, began), arguments.attendance)
    shown = footage._replace(frames=log.between(_with_progress(footage)))
    with (
        _stopped_by_signals(stop) as signals,
        closing(appearances(snapshot, shown, arguments.annotate, stop)) as answers,
    ):
        try:
            _print(log.rows(answers), arguments.format, footage.live)
        finally:
            log.save()
    if log.failure:
        raise log.failure
    return SIGNALLED + signals[0] if signals else 0


class _Log:
    """Keeps the attendance sheet, and says when a face that was answered live has left."""

    def __init__(self, sheet: Attendance, file: Path | None) -> None:
        self.sheet = sheet
        self.file = file
        self.in_view: list[Appearance] = []
        self.failure: QFaceError | None = None  # to be said last, once the outputs are whole

    def rows(self, answers: Iterable[Appearance]) -> Iterator[Row]:
        try:
            for appearance in answers:
                self.sheet.add(appearance)
                yield {name: getattr(appearance, name) for name in (*COLUMNS, "ongoing")}
                sys.stdout.flush()
                if appearance.ongoing:
                    self.in_view.append(appearance)
                    self.save()
        except QFaceError as error:
            self.failure = error
        self._note_departures()

    def between(self, frames: Frames) -> Frames:
        """``frames`` as they are, with a look at who has left after each."""
        with closing(frames):
            for frame in frames:
                yield frame
                self._note_departures()

    def save(self) -> None:
        if self.file:
            self.sheet.save(self.file)

    def _note_departures(self) -> None:
        for seen in [seen for seen in self.in_view if not seen.ongoing]:
            self.in_view.remove(seen)
            say(f"{seen.person or 'unknown'}: seen from {seen.start:.2f} to {seen.end:.2f} s")
            self.save()


def _require_safe_paths(arguments: Arguments) -> None:
    from ...video.annotating import require_video_name

    # Said without the argument itself, which may hold a password.
    require(
        arguments.gallery.exists() or ":/" not in str(arguments.gallery)[2:],
        "the gallery comes first, and then the stream",
    )
    in_use = [arguments.source, arguments.gallery, arguments.key_file, *arguments.stage]
    for output in filter(None, (arguments.annotate, arguments.attendance)):
        require_free(output, in_use, arguments.overwrite)
        in_use.append(output)
    if arguments.annotate:
        require_video_name(arguments.annotate)


def _with_progress(footage: Footage) -> Frames:
    with closing(footage.frames) as frames:
        if footage.seconds:
            yield from track(frames, "watching", math.ceil(footage.seconds * footage.rate))
            return
        if footage.live and sys.stderr.isatty():
            say("Watching. Press Ctrl-C to stop.")
        yield from frames


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[list[int]]:
    """Let Ctrl-C or ``kill`` end the watch between two frames. A second one does not wait."""
    received: list[int] = []
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def on_signal(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        stop.set()

    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _print(rows: Iterable[Row], style: str, live: bool) -> None:
    """A live answer is a whole line, printed at once."""
    if not live:
        ordered = sorted(rows, key=lambda row: row["start"]) if style == "table" else rows
        print_rows(ordered, style, COLUMNS)
    elif style == "csv":
        print_rows(rows, style, (*COLUMNS, "ongoing"))
    elif style == "json":
        print("[", flush=True)
        for count, row in enumerate(rows):
            print("," if count else " ", json.dumps(row), sep="")
        print("]")
    else:
        for row in rows:
            who = row["person"] or f"unknown (closest: {row['best_match']})"
            print(printable(f"{row['start']:9.2f} s  score {row['score']:5.2f}  {who}"))
