"""Telling a video from a photo, by its name alone."""

import os

VIDEO_SUFFIXES = frozenset(
    ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()  # noqa: SIM905
)


def is_video(source: object) -> bool:
    """Whether ``source`` is a path that is named as a video.

    >>> is_video("door.MP4"), is_video("door.jpg"), is_video(b"bytes")
    (True, False, False)
    """
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.splitext(source)[1].lower() in VIDEO_SUFFIXES
