"""The gallery's warnings name people and photos, so they go to the client and not to the log."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..basics.errors import QFaceWarning

_collector: ContextVar[list[str]] = ContextVar("collector")


@contextmanager
def diverted() -> Iterator[None]:
    """In every thread, show no :class:`QFaceWarning`; pass it to :func:`collected`, if in one."""
    show = warnings.showwarning

    def divert(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, QFaceWarning):
            _collector.get([]).append(str(message))
        else:
            show(message, category, *rest, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("always", QFaceWarning)
        warnings.showwarning = divert
        yield


@contextmanager
def collected() -> Iterator[list[str]]:
    """The warnings that this thread issues within the block."""
    messages: list[str] = []
    previous = _collector.set(messages)
    try:
        yield messages
    finally:
        _collector.reset(previous)
