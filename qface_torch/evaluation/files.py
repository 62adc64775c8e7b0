"""Output files that hold faces are for their owner's eyes only, as a gallery's file is."""

from pathlib import Path

from ..new_files import create_private


def write_private(file: Path, data: bytes) -> None:
    """Write ``file`` anew, so that nobody else can open it even for a moment."""
    file.unlink(missing_ok=True)  # an earlier file would keep its mode
    with create_private(file) as stream:
        stream.write(data)
