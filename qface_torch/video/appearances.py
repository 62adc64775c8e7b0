"""The answer for one face, from when it came into view until it left."""

from dataclasses import dataclass


@dataclass
class Appearance:
    """Who one face is, and when it was seen.

    A live source gives it while it is ``ongoing``. Its ``end`` and ``frames`` then keep growing as
    the watch goes on, and nothing else changes.

    Attributes:
        person: the name, or None for a stranger.
        best_match: the closest person, named or not.
        score: theirs, over the pooled frames, less what repeated tries would gain by chance.
        threshold: what the score had to exceed.
        start, end: the times of the first and the last frame, in seconds from the source's start.
        frames: how many frames that is. Those that a live source dropped are not counted.
        box: x, y, width and height, in the upright frame in which the face was first found.
        ongoing: whether the face may still be in view.
    """

    person: str | None
    best_match: str
    score: float
    threshold: float
    start: float
    end: float
    frames: int
    box: tuple[int, int, int, int]
    ongoing: bool = True

    @property
    def status(self) -> str:
        """``match`` or ``unknown``."""
        return "unknown" if self.person is None else "match"
