"""One face through time."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ..models.priors import Continuity
from .appearances import Appearance
from .evidence import Pool, Scored
from .motion import Follower
from .shots import Shot


class Moment(NamedTuple):
    """A frame's time in seconds, and its place among the frames that were received."""

    time: float
    number: int


class TrackState(Enum):
    """How far a track has come toward its answer."""

    CONTESTED = auto()  # it took another track's place, and may yet prove to be the same face
    TENTATIVE = auto()  # it has no answer yet
    ANSWERED = auto()  # it has one, which may still change
    REPORTED = auto()  # that was given out while the face was in view


@dataclass(eq=False)
class Track:
    """A face, where it is, and what is known of who it is.

    Attributes:
        first: its first shot, taken at ``start``.
        verified: the last frame in which a shot showed it to be the same face.
        end: the last frame through which it was followed steadily from there.
        incumbent: while it is contested, the track whose place it took.
        appearance: its answer, once it has one.
    """

    follower: Follower
    pool: Pool
    first: Shot
    start: Moment
    verified: Moment
    end: Moment
    state: TrackState
    incumbent: "Track | None" = None
    appearance: Appearance | None = None

    def claim(self, scored: Scored, continuity: Continuity) -> float:
        """How like this face a new shot is; 0 unless it is surely the same one.

        A named face is compared with the shots that named it, and not with its latest. Otherwise
        a slow dissolve would hand the name on, one small step at a time.
        """
        decision = self.pool.decision
        if decision is None or decision.person is None:
            likeness = scored.shot.likeness(self.pool.shots)
        elif scored.person is None:
            likeness = scored.shot.likeness(decision.shots)
        else:
            return float(scored.person == decision.person)
        return likeness if likeness >= self.least_likeness(continuity) else 0.0

    def least_likeness(self, continuity: Continuity) -> float:
        """What a shot with no name of its own needs, to be taken for this face."""
        return continuity.surely if self.pool.person is None else continuity.keeps_name

    def restart(self, shot: Shot, moment: Moment) -> None:
        """Begin a new appearance of the same face."""
        self.first, self.start = shot, moment
        self.appearance, self.state = None, TrackState.TENTATIVE

    def reach(self, moment: Moment) -> None:
        """Take ``moment`` as its last frame so far."""
        self.end = moment
        if self.appearance:
            self.appearance.end = round(moment.time, 3)
            self.appearance.frames = moment.number - self.start.number + 1

    def answer(self) -> Appearance:
        """Its appearance, brought up to date with the evidence."""
        decision = self.pool.conclude()
        if self.appearance is None:
            start = round(self.start.time, 3)
            threshold = self.pool.snapshot.threshold
            box = self.first.crop.box
            self.appearance = Appearance(*decision[:3], threshold, start, start, 1, box)
            self.state, self.incumbent = TrackState.ANSWERED, None
        self.appearance.person = decision.person
        self.appearance.best_match = decision.best_match
        self.appearance.score = decision.score
        self.reach(self.end)
        return self.appearance
