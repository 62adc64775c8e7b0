"""YuNet."""

from .faces import Detector


class YuNet(Detector):
    """To come."""
