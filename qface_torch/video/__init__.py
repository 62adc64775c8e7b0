"""Faces in video: one answer for each appearance. The decoder is imported only when it is used."""

from .appearances import Appearance
from .attendance import Attendance
from .watching import watch

__all__ = ["Appearance", "Attendance", "watch"]
