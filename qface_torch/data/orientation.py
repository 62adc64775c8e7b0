"""Which way up a photo is stored, and when it was taken, from metadata that may be damaged."""

import struct
from contextlib import suppress
from datetime import datetime

from PIL import ExifTags, Image, TiffTags

# What sets a photo upright, for each value of the orientation tag but 1.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = (5, 6, 7, 8)
BYTE_ORDERS = {b"II": "<", b"MM": ">"}
ENTRY_BYTES = 12  # tag, type, count and value
LONG_VALUES = (TiffTags.LONG, TiffTags.IFD, TiffTags.ASCII)


def orientation(image: Image.Image) -> int:
    """The EXIF orientation that the pixels of ``image`` have once loaded; 1 if none is readable."""
    if image.format == "TIFF":  # Pillow sets these upright as it loads them
        return 1
    if isinstance(exif := image.info.get("exif"), bytes):
        with suppress(KeyError, struct.error):
            return _value(_tiff(exif), ExifTags.Base.Orientation)
    others = Image.Image()  # Pillow also finds the tag in XMP and in ImageMagick's text
    others.info = {key: value for key, value in image.info.items() if key != "exif"}
    with suppress(Exception):  # damaged metadata fails in any way
        return int(others.getexif()[ExifTags.Base.Orientation])
    return 1


def time_taken(exif: bytes | None) -> str:
    """When the camera says that it took a photo, in ISO 8601 and by its own clock; or nothing."""
    with suppress(KeyError, ValueError, struct.error):
        tiff = _tiff(exif or b"")
        start = _value(tiff, ExifTags.Base.DateTimeOriginal, _value(tiff, ExifTags.IFD.Exif))
        text = tiff[start : start + len("2000:01:01 00:00:00")].decode()
        return datetime.strptime(text, "%Y:%m:%d %H:%M:%S").isoformat()
    return ""


def _tiff(exif: bytes) -> bytes:
    return exif.removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0")  # some writers put it twice


def _value(tiff: bytes, wanted: int, directory: int = 0) -> int:
    """One tag's number, or where its text is. Pillow warns or fails if any other tag is damaged."""
    order = BYTE_ORDERS[tiff[:2]]
    directory = directory or struct.unpack_from(order + "I", tiff, 4)[0]
    (entries,) = struct.unpack_from(order + "H", tiff, directory)
    for entry in range(entries):
        start = directory + 2 + entry * ENTRY_BYTES
        tag, kind, _, value = struct.unpack_from(order + "HHI4s", tiff, start)
        if tag == wanted:
            return struct.unpack_from(order + ("I" if kind in LONG_VALUES else "H"), value)[0]
    raise KeyError(wanted)
