"""One face through time."""

from dataclasses import dataclass
from typing import NamedTuple

from .appearances import Appearance
from .evidence import Evidence, Scored
from .motion import Follower
from .shots import Continuity, Shot


class Moment(NamedTuple):
    """A frame's time in seconds, and its place among the frames that were received."""

    time: float
    number: int


@dataclass(eq=False)
class Track:
    """A face, where it is, and what is known of who it is.

    Attributes:
        first: its first shot, taken at ``start``.
        vouched: the last frame in which a shot showed it to be the same face.
        end: the last frame through which it was followed steadily from there.
        rival: the track whose place it took, and which may yet turn out to be the same face.
        appearance: its answer, once it has one.
        announced: whether that was given out while the face was still in view.
    """

    follower: Follower
    evidence: Evidence
    first: Shot
    start: Moment
    vouched: Moment
    end: Moment
    rival: "Track | None" = None
    appearance: Appearance | None = None
    announced: bool = False

    def claim(self, scored: Scored, continuity: Continuity) -> float:
        """How like this face a new shot is; 0 unless it is surely the same one.

        A named face is compared with the shots that named it, and not with its latest. Otherwise
        a slow dissolve would hand the name on, one small step at a time.
        """
        verdict = self.evidence.verdict
        if verdict is None or verdict.person is None:
            likeness = scored.shot.likeness(self.evidence.shots)
        elif scored.person is None:
            likeness = scored.shot.likeness(verdict.shots)
        else:
            return float(scored.person == verdict.person)
        return likeness if likeness >= self.least_likeness(continuity) else 0.0

    def least_likeness(self, continuity: Continuity) -> float:
        """What a shot with no name of its own needs, to be taken for this face."""
        return continuity.surely if self.evidence.person is None else continuity.keeps_name

    def reach(self, moment: Moment) -> None:
        """Take ``moment`` as its last frame so far."""
        self.end = moment
        if self.appearance:
            self.appearance.end = round(moment.time, 3)
            self.appearance.frames = moment.number - self.start.number + 1

    def answer(self) -> Appearance:
        """Its appearance, brought up to date with the evidence."""
        verdict = self.evidence.conclude()
        if self.appearance is None:
            start = round(self.start.time, 3)
            threshold = self.evidence.snapshot.threshold
            box = self.first.crop.box
            self.appearance = Appearance(*verdict[:3], threshold, start, start, 1, box)
        self.appearance.person = verdict.person
        self.appearance.best_match = verdict.best_match
        self.appearance.score = verdict.score
        self.reach(self.end)
        return self.appearance
