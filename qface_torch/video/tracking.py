"""From frames to appearances.

The detector *searches* a frame five times a second. In between, each face is followed by its
pixels. A face is encoded, in a *shot*, when it is new, when its pixels changed suddenly or much,
and otherwise once a second. Only a shot can say that two faces are one: being in the same place
never does.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..data.images import Picture
from ..detection import Face
from ..detection.quality import frontality
from ..recognition import Snapshot
from . import motion
from .appearances import Appearance
from .evidence import Pool, Scored, Tries
from .footage import Frame
from .shots import shots_of
from .tracks import Moment, Track, TrackState

# Times are in seconds.
SEARCH_EVERY = 0.19  # just under a fifth, so that rounding never skips a frame
SEARCH_SOON = 0.09  # while a new face waits for its answer
SEARCH_STILL = 1.0  # while nobody is in view, and nothing moves
SHOOT_EVERY = 1.0
PATIENCE = 2.0  # for which a hidden face may come back as the same appearance
PROBATION = 0.25  # for which an unknown face must hold another's place, or it was only a hand
SAME_PLACE = 0.3  # the overlap of two boxes
CLEAR_SIZE = 48  # pixels across a face that a better shot is unlikely to name,
CLEAR_FRONTALITY = 0.6  # if it is also turned this much toward the camera


class Tracker:
    """Give it each frame in turn with ``see``, and then ``finish``. Both return new answers.

    Args:
        live: answer as soon as a face is clear, rather than once it has gone.
    """

    def __init__(self, snapshot: Snapshot, live: bool) -> None:
        self.snapshot = snapshot
        self.live = live
        self.pipeline = snapshot.pipeline.for_video()
        self.continuity = snapshot.index.model.video_continuity()
        self.tracks: list[Track] = []
        self._answers: list[Appearance] = []
        self._now = Moment(0.0, -1)
        self._searched = -math.inf
        self._cut = False  # since the last search
        self._thumbnail = np.zeros(motion.THUMBNAIL[::-1], np.uint8)

    def see(self, frame: Frame) -> list[Appearance]:
        before = self._now
        self._now = Moment(frame.time, before.number + 1)
        if self.tracks:
            self._follow(frame.pixels(), frame.time - before.time)
        elif frame.time - self._searched >= SEARCH_EVERY:
            self._wait(frame.pixels())
        return self._new_answers()

    def finish(self) -> list[Appearance]:
        self._close(self.tracks)
        return self._new_answers()

    def _wait(self, pixels: np.ndarray) -> None:
        """With nobody in view, search only a frame that differs from the last one searched."""
        thumbnail = motion.thumbnail(pixels)
        overdue = self._now.time - self._searched >= SEARCH_STILL
        if overdue or motion.moved(self._thumbnail, thumbnail):
            self._thumbnail = thumbnail
            self._cut = False
            self._search(pixels)

    def _follow(self, pixels: np.ndarray, step: float) -> None:
        """``step`` is the time since the last frame."""
        now = self._now
        thumbnail = motion.thumbnail(pixels)
        self._cut |= motion.is_cut(self._thumbnail, thumbnail)
        self._thumbnail = thumbnail
        if step > PATIENCE:  # the source was away, or its frames are far apart
            self._close(self.tracks)
        for track in self.tracks:
            track.follower.follow(pixels)
            track.follower.steady &= not self._cut
            if track.follower.steady:
                track.reach(now)
        if now.time - self._searched >= (SEARCH_SOON if self._in_a_hurry() else SEARCH_EVERY):
            self._search(pixels)
            if self._cut:  # whoever is not in the new scene has gone, and is not just hidden
                self._close([track for track in self.tracks if track not in self._in_view()])
            self._cut = False
        self._close([track for track in self.tracks if now.time - track.verified.time > PATIENCE])

    def _in_a_hurry(self) -> bool:
        """Whether a face waits for its answer, or another may have just taken a face's place."""
        waiting = any(track.appearance is None for track in self._in_view())
        unsure = self.live and not all(track.follower.steady for track in self.tracks)
        return waiting or unsure or self._cut

    def _in_view(self) -> list[Track]:
        """The tracks of which the last search took a shot."""
        return [track for track in self.tracks if track.verified.time >= self._searched]

    def _search(self, pixels: np.ndarray) -> None:
        self._searched = self._now.time
        picture = Picture(pixels)
        faces = self.pipeline.detect(picture)
        followed = []
        for track in self.tracks:
            face = max(faces, key=track.follower.overlap, default=None)
            if face and track.follower.overlap(face) >= SAME_PLACE and self._trusted(track):
                faces.remove(face)
                followed.append(track)
        if faces:
            others = [track for track in self.tracks if track not in followed]
            self._assign(pixels, self._shoot(picture, faces), others)
        for track in list(self.tracks):
            self._settle(track)

    def _trusted(self, track: Track) -> bool:
        """Whether the face in its place can be taken for it, without a shot."""
        face = track.follower.face
        crossed = any(
            face.overlap(other.follower.face) > 0 for other in self.tracks if other is not track
        )
        recent = self._now.time - track.verified.time < SHOOT_EVERY
        answered = track.pool.decision is not None and track.incumbent is None
        return track.follower.steady and recent and answered and not crossed

    def _shoot(self, picture: Picture, faces: Sequence[Face]) -> list[Scored]:
        index = self.snapshot.index
        crops = [self.pipeline.align(picture, face) for face in faces]
        templates = self.pipeline.encode(crops)
        scores = index.scores(templates)
        people = index.decide(scores, self.snapshot.threshold)
        return list(map(Scored, shots_of(self.pipeline.model, crops, templates), scores, people))

    def _assign(self, pixels: np.ndarray, shots: list[Scored], tracks: list[Track]) -> None:
        """Give each shot to the track that it surely shows, or else to a new one."""
        pairs = [
            (track.incumbent is None, claim + track.follower.overlap(shot.shot.crop.face), n, track)
            for track in tracks
            for n, shot in enumerate(shots)
            if (claim := track.claim(shot, self.continuity))
        ]
        unclaimed = dict(enumerate(shots))
        missing = list(tracks)
        for *_, n, track in sorted(pairs, key=lambda pair: pair[:2], reverse=True):
            if n in unclaimed and track in missing:
                missing.remove(track)
                self._extend(track, pixels, unclaimed.pop(n))
        for shot in unclaimed.values():
            self._begin(pixels, shot, [track for track in missing if track in self.tracks])

    def _extend(self, track: Track, pixels: np.ndarray, scored: Scored) -> None:
        face = scored.shot.crop.face
        for challenger in self._end_contests(track):
            if challenger.follower.overlap(face) >= SAME_PLACE:  # it was this face all along
                self.tracks.remove(challenger)
        was_unknown = track.appearance is not None and track.pool.person is None
        track.pool.add(scored, self._now.time - track.start.time)
        if was_unknown and track.pool.person is not None and not self._may_be_renamed(track):
            track.reach(track.verified)
            self._release(track)
            track.restart(scored.shot, self._now)
        track.follower = track.follower.restarted(pixels, face)
        track.verified = self._now
        track.reach(self._now)

    def _may_be_renamed(self, track: Track) -> bool:
        """Whether a name found now holds for all the time in which ``track`` was unknown."""
        likeness = track.pool.shots[-1].likeness([track.first])
        return likeness >= self.continuity.backdates_name and track.state != TrackState.REPORTED

    def _begin(self, pixels: np.ndarray, scored: Scored, missing: list[Track]) -> None:
        face = scored.shot.crop.face
        displaced = [track for track in missing if track.follower.overlap(face) >= SAME_PLACE]
        for track in displaced:
            if track.follower.steady:  # the change went unseen, so it may have come at any time
                track.follower.steady = False
                track.reach(track.verified)
        # A stranger whose track breaks must not start again with a full share of chances.
        spent = [
            track.pool.tries
            for track in missing
            if track.pool.person is None
            and scored.shot.likeness(track.pool.shots)
            >= (self.continuity.turned if track in displaced else self.continuity.possibly)
        ]
        pool = Pool(self.snapshot, self.continuity.keeps_name, max(spent, default=Tries()))
        pool.add(scored, 0)
        incumbent = next((track for track in reversed(displaced) if track.appearance), None)
        state = TrackState.CONTESTED if incumbent else TrackState.TENTATIVE
        now = self._now
        follower = motion.Follower(pixels, face)
        self.tracks.append(Track(follower, pool, scored.shot, now, now, now, state, incumbent))

    def _settle(self, track: Track) -> None:
        """Give ``track`` its answer, if it has earned one."""
        if (
            track not in self.tracks
            or track.pool.decision is None
            or track.state == TrackState.REPORTED
        ):
            return
        if track.incumbent:
            if not self._has_replaced(track):
                return
            self._close([track.incumbent])
        appearance = track.answer()
        face = track.pool.shots[-1].crop.face
        clear = face.size >= CLEAR_SIZE and frontality(face) >= CLEAR_FRONTALITY
        if self.live and (appearance.person is not None or clear):
            self._answers.append(appearance)
            track.state = TrackState.REPORTED

    def _has_replaced(self, track: Track) -> bool:
        """Whether ``track`` is another face than its incumbent's, and not that one half hidden."""
        if track.incumbent is None or track.pool.person is not None:
            return True
        likeness = track.first.likeness(track.incumbent.pool.shots)
        alike = likeness >= track.incumbent.least_likeness(self.continuity)
        return not alike and track.verified.time - track.start.time >= PROBATION

    def _close(self, tracks: Sequence[Track]) -> None:
        """End ``tracks``. A face that was glimpsed only once is reported only if it is named."""
        for track in sorted(tracks, key=lambda track: track.incumbent is None):
            self.tracks.remove(track)
            self._end_contests(track)
            named = track.pool.conclude().person is not None
            lasted = track.end.time - track.start.time >= PROBATION
            if named or (lasted and self._has_replaced(track)):
                track.answer()
            self._release(track)

    def _end_contests(self, incumbent: Track) -> list[Track]:
        """The tracks that had taken the place of ``incumbent``, which now stand on their own."""
        challengers = [track for track in self.tracks if track.incumbent is incumbent]
        for track in challengers:
            track.state, track.incumbent = TrackState.TENTATIVE, None
        return challengers

    def _release(self, track: Track) -> None:
        """End the track's appearance, if it has one."""
        if track.appearance:
            track.appearance.ongoing = False
            if track.state != TrackState.REPORTED:
                self._answers.append(track.appearance)

    def _new_answers(self) -> list[Appearance]:
        answers = sorted(self._answers, key=lambda appearance: appearance.start)
        self._answers = []
        return answers
