"""Everything between a model and its user: names, enrolment, the threshold and the file."""

from .gallery import Gallery
from .matches import Match

__all__ = ["Gallery", "Match"]
