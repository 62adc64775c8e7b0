"""Faces in video: one answer for each appearance. The decoder is imported only when it is used."""

from .appearances import Appearance
from .attendance import Attendance
from .names import is_video
from .watching import watch

__all__ = ["Appearance", "Attendance", "is_video", "watch"]
