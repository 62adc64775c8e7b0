"""Output files that hold faces are for their owner's eyes only, as a gallery's file is."""

import os
from pathlib import Path

OWNER_ONLY = 0o600


def write_private(file: Path, data: bytes) -> None:
    """Write ``file`` anew, so that nobody else can open it even for a moment."""
    file.unlink(missing_ok=True)  # an earlier file would keep its mode
    with open(file, "xb", opener=lambda name, flags: os.open(name, flags, OWNER_ONLY)) as stream:
        stream.write(data)
