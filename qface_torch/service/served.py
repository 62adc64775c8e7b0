"""A gallery that follows its file, and whose changes reach the file before anything else."""

import copy
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..basics.errors import QFaceError
from ..basics.files import PathLike
from ..gallery import Gallery
from ..store import storage
from .refusals import Refusal

log = logging.getLogger(__package__)

RETRY = 1.0  # seconds before a file that would not open is tried again, though it looks the same


class _Version(NamedTuple):
    """What the file holds; or why it cannot be opened, which holds while it has this signature."""

    gallery: Gallery | None
    trouble: str = ""
    signature: storage.Signature | None = None
    expires: float = 0.0


class ServedGallery:
    """The gallery at ``path``, whoever else writes it. ``options`` go to :meth:`Gallery.load`."""

    def __init__(self, path: PathLike, **options: Any) -> None:
        self._path = Path(path)
        self._options = options
        self._swapping = threading.RLock()
        self._version = _Version(Gallery.load(path, **options))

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
                stack.enter_context(storage.writing(self._path, patience))
            before = self.current()
            gallery = copy.copy(before)
            yield gallery
            if gallery.records is before.records:
                return
            if gallery.people:
                gallery.fit()  # the slow part of a save, for which no question need wait
            with self._swapping, _saving():
                gallery.save(self._path)
                self._version = _Version(gallery)

    def _is_fresh(self, version: _Version) -> bool:
        if version.gallery is not None:
            return version.gallery.is_as_in(self._path)
        return time.monotonic() < version.expires and version.signature == storage.signature(
            self._path
        )

    def _reload(self) -> None:
        found = storage.signature(self._path)
        try:
            version = _Version(Gallery.load(self._path, **self._options))
        except (QFaceError, OSError) as error:
            version = _Version(None, str(error), found, time.monotonic() + RETRY)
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
    except (QFaceError, OSError) as error:
        if isinstance(error, QFaceError) and error.code == "busy":
            raise Refusal(
                "busy", "another program is changing the gallery; try again soon"
            ) from None
        log.error("%s", error)
        raise Refusal("not_saved", str(error)) from error
