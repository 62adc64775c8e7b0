"""What we raise, or warn of, when the input is at fault rather than the code."""

import warnings


class QFaceError(ValueError):
    """Bad input or an impossible setting. The message is one line that names the cause."""


class UndefinedNumbers(QFaceError):
    """A template or a score is not finite, as a user's own stage may make it."""

    def __init__(self, message: str = "the model gave undefined numbers for a face") -> None:
        super().__init__(message)


class QFaceWarning(UserWarning):
    """Something that the user should look at, which did not stop the job."""


class PoorPhotoWarning(QFaceWarning):
    """A photo was enrolled, but its face is small, dark, blurred or turned."""


def require(condition: object, message: str) -> None:
    """Raise :class:`QFaceError` with ``message`` unless ``condition`` holds."""
    if not condition:
        raise QFaceError(message)


def warn(message: str, kind: type[QFaceWarning] = QFaceWarning) -> None:
    """Issue a :class:`QFaceWarning`."""
    warnings.warn(message, kind, stacklevel=3)
