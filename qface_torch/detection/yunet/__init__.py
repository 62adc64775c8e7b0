"""The learned detector: YuNet."""

from .detector import YuNet

__all__ = ["YuNet"]
