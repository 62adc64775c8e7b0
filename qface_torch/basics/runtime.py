"""How the pipeline runs inside somebody else's process: threads, memory and torch's settings."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import islice
from typing import Any, TypeVar

import torch

from .errors import QFaceError, require

T = TypeVar("T")
R = TypeVar("R")
# Yields the items of a long job, given with its description and length, and shows how far it is.
Progress = Callable[[Any, str, int], Iterable[Any]]

MOST_WORKERS = 8  # beyond this, Python's lock is the limit
LARGEST_REUSED_BLOCK = 31 << 20  # bytes; just under glibc's limit


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """``items`` in lists of ``size``; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def no_progress(items: Any, description: str, total: int) -> Any:
    return items


def attempt_each(
    work: Callable[[T], R], items: Iterable[T], threaded: bool
) -> list[R | QFaceError]:
    """``work`` on each item, or why it failed. If ``threaded``, the items share the cores."""

    def attempt(item: T) -> R | QFaceError:
        try:
            return work(item)
        except QFaceError as error:
            return error.with_traceback(None)  # which would keep a photo's pixels alive

    if threaded and len(items := list(items)) > 1:
        return list(_workers(os.getpid()).map(attempt, items))
    return list(map(attempt, items))


def require_finite(values: torch.Tensor) -> None:
    """Refuse templates or scores that are not finite, as a user's own stage may make them."""
    problem = "the model gave undefined numbers for a face"
    require(values.isfinite().all(), problem, "undefined_numbers")


@contextmanager
def inference() -> Iterator[None]:
    """No gradients, and neither the autocasting nor the default device of the calling thread."""
    _reuse_freed_memory()
    elsewhere = torch.empty(0).device.type != "cpu"
    with (
        torch.no_grad() if torch.is_grad_enabled() else nullcontext(),
        torch.device("cpu") if elsewhere else nullcontext(),
        torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else nullcontext(),
    ):
        yield


@functools.cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(min(MOST_WORKERS, torch.get_num_threads()))


@functools.cache
def _reuse_freed_memory() -> None:
    """Free one large block, never touched, before the first face is encoded.

    glibc returns a freed block to the system, to be faulted in again page by page, unless it has
    once freed a larger one. Without this, a probe takes twice as long.
    """
    torch.empty(LARGEST_REUSED_BLOCK, dtype=torch.uint8, device="cpu")
