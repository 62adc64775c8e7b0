"""Cameras' RAW files. Many are TIFFs whose first picture is only a thumbnail."""

import importlib.util
from collections.abc import Callable
from io import BytesIO
from typing import IO, Any

from PIL import ExifTags, Image

from ..basics.errors import QFaceError, require

SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf "  # noqa: SIM905
    ".rw2 .rwl .sr2 .srf .srw .x3f".split()
)
ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # EXIF's, for each of LibRaw's turns
FULL_PREVIEW = 0.5  # of the sensor's width; a preview this wide is quicker, and as good


def developed(file: IO[bytes], admit: Callable[[tuple[int, int]], None]) -> Image.Image:
    """The camera's own JPEG of the photo if it is large, or else one made from the sensor's values.

    ``admit`` is shown the width and height before anything is decoded, and may refuse them.
    """
    require(
        importlib.util.find_spec("rawpy"),
        "is a camera's RAW file, which needs the extra: pip install '.[raw]'",
    )
    import rawpy

    file.seek(0)
    try:
        with rawpy.imread(BytesIO(file.read())) as raw:
            sizes = raw.sizes
            admit((sizes.raw_width, sizes.raw_height))
            preview = _preview(raw)
            if preview is None or max(preview.size) < FULL_PREVIEW * max(sizes.width, sizes.height):
                return Image.fromarray(raw.postprocess(use_camera_wb=True))
    except rawpy.LibRawError:
        raise QFaceError("is a RAW file that is damaged, or of an unknown camera") from None
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = ORIENTATIONS.get(sizes.flip, 1)
    preview.info["exif"] = exif.tobytes()
    return preview


def _preview(raw: Any) -> Image.Image | None:
    import rawpy

    try:
        thumbnail = raw.extract_thumb()
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        return None
    return Image.open(BytesIO(thumbnail.data)) if isinstance(thumbnail.data, bytes) else None
