"""A gallery that follows its file, and whose changes reach the file before anything else."""

import copy
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import Timeout

from ..basics.errors import QFaceError
from ..basics.files import Signature, signature
from ..gallery import Gallery
from ..gallery.gallery import PathLike
from ..store import storage
from .refusals import Refusal

log = logging.getLogger(__package__)

RETRY = 1.0  # seconds before a file that would not open is tried again, though it looks the same


class _Version(NamedTuple):
    """What the file with this ``signature`` holds, or why it cannot be opened."""

    signature: Signature | None
    gallery: Gallery | None
    trouble: str = ""
    expires: float = math.inf


class ServedGallery:
    """The gallery at ``path``, whoever else writes it. ``options`` go to :meth:`Gallery.load`."""

    def __init__(self, path: PathLike, **options: Any) -> None:
        self._path = Path(path)
        self._options = options
        self._swapping = threading.RLock()
        self._version = self._load()

    def current(self) -> Gallery:
        """The gallery as its file is now. It is for questions, and must not be changed.

        A file that is gone or will not open is refused: an older copy could name someone who has
        since been removed.
        """
        version = self._version
        if not self._is_fresh(version):
            with self._swapping:
                if not self._is_fresh(self._version):
                    self._reload()
                version = self._version
        if version.gallery is None:
            raise Refusal("gallery_unavailable", version.trouble)
        return version.gallery

    @contextmanager
    def changing(self, patience: float) -> Iterator[Gallery]:
        """A copy to change. Once the block ends it is saved, and only then do questions see it.

        Args:
            patience: the seconds to wait for the file's other writers.
        """
        with ExitStack() as stack:
            with _saving():
                lock: Any = storage.locked(self._path)
                stack.enter_context(lock.acquire(timeout=max(patience, 0)))
            before = self.current()
            gallery = copy.copy(before)
            yield gallery
            if gallery.photos == before.photos:
                return
            if gallery.people:
                gallery.fit()  # the slow part of a save, for which no question need wait
            with self._swapping, _saving():
                gallery.save(self._path)
                self._version = _Version(signature(self._path), gallery)

    def _is_fresh(self, version: _Version) -> bool:
        return time.monotonic() < version.expires and version.signature == self._signature()

    def _signature(self) -> Signature | None:
        try:
            return signature(self._path)
        except OSError:  # loading it will say why
            return None

    def _load(self) -> _Version:
        found = self._signature()  # first, so that a write meanwhile causes another load
        return _Version(found, Gallery.load(self._path, **self._options))

    def _reload(self) -> None:
        found = self._signature()
        try:
            version = self._load()
        except (QFaceError, OSError) as error:
            version = _Version(found, None, str(error), time.monotonic() + RETRY)
        if version.trouble != self._version.trouble:
            if version.trouble:
                log.error("%s; nothing is answered until it opens again", version.trouble)
            else:
                log.warning("%s: opens again", self._path)
        self._version = version


@contextmanager
def _saving() -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise Refusal("busy", "another program is changing the gallery; try again soon") from None
    except (QFaceError, OSError) as error:
        log.error("%s", error)
        raise Refusal("not_saved", str(error)) from error
