"""A gallery over HTTP, with a page to look at. It needs the ``serve`` extra."""

from .app import create_app
from .limits import Limits
from .questions import Question
from .served import ServedGallery

__all__ = ["Limits", "Question", "ServedGallery", "create_app"]
