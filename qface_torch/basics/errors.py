"""What we raise, or warn of, when the input is at fault rather than the code.

A message says what is wrong, and names no flag or command. The shell and the service each add their
own advice, by the ``code``.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Code = Literal[
    "refused",  # anything that has no code of its own
    # A picture, or what was given for one
    "bad_image", "blank_image", "too_many_pixels", "no_face", "several_faces", "empty_box",
    "undefined_numbers", "is_video", "is_photo", "is_gallery", "needs_person",
    # Who is enrolled
    "no_such_person", "no_such_photo", "ambiguous_photo", "name_taken", "face_taken",
    "holds_crops", "needs_retraining",
    # A file
    "damaged", "newer_format", "changed", "busy", "not_saved", "file_exists", "needs_key",
    "wrong_key", "key_is_a_file", "not_sealed", "needs_stage", "needs_detector", "needs_network",
    "no_weights", "bad_weights",
    # Warnings
    "notice", "poor_photo", "poor_photos", "namesake",
]  # fmt: skip


class QFaceError(ValueError):
    """Bad input or an impossible setting. The message is one line that names the cause.

    Attributes:
        code: the kind of fault, for a program to tell it by.
    """

    def __init__(self, message: str, code: Code = "refused") -> None:
        super().__init__(message)
        self.code = code

    def about(self, name: object) -> "QFaceError":
        """The same error, led by the ``name`` of the file or photo at fault."""
        return QFaceError(f"{name}: {self}", self.code)


class QFaceWarning(UserWarning):
    """Something that the user should look at, which did not stop the job. It has a ``code`` too."""

    def __init__(self, message: str, code: Code = "notice") -> None:
        super().__init__(message)
        self.code = code


class PoorPhotoWarning(QFaceWarning):
    """A photo was enrolled, but its face is small, dark, blurred or turned."""


def require(condition: object, message: str, code: Code = "refused") -> None:
    """Raise :class:`QFaceError` with ``message`` unless ``condition`` holds."""
    if not condition:
        raise QFaceError(message, code)


def warn(message: str, code: Code = "notice", kind: type[QFaceWarning] = QFaceWarning) -> None:
    """Issue a :class:`QFaceWarning`."""
    warnings.warn(kind(message, code), stacklevel=3)


@contextmanager
def ignoring(*codes: Code) -> Iterator[None]:
    """As ``contextlib.suppress``, for our errors that have one of these ``codes``."""
    try:
        yield
    except QFaceError as error:
        if error.code not in codes:
            raise
