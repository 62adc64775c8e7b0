"""Gradient descent through Lightning: any model end to end on episodes, and the FFNN.

The names here are imported on first use, since Lightning takes seconds to import and a run that
trains nothing still reads this package's settings.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .data import EpisodeData
    from .episodes import EpisodeTraining, train_episodes
    from .network import NetworkTrainer
    from .settings import Episodes

__all__ = ["EpisodeData", "EpisodeTraining", "Episodes", "NetworkTrainer", "train_episodes"]
_MODULES = dict(zip(__all__, ("data", "episodes", "settings", "network", "episodes"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
