"""Opening a photo's file, as cameras and editors really write it. No pixels are decoded here."""

import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from ..basics.errors import require
from . import raw

ANIMATED = ("AVIF", "GIF", "PNG", "WEBP")
MOST_PAGES = 1000
NOT_A_PAGE = 0b101  # a TIFF's flags for a smaller copy of a picture, and for its mask
READ_AHEAD = 8  # bytes that libjpeg wants beyond the last that it needs
PNG = b"\x89PNG\r\n\x1a\n"
PNG_TEXT = (b"iTXt", b"zTXt")  # which Pillow refuses above 1 MB


class _Jpeg(JpegImageFile):
    _ended = False

    def getexif(self) -> Image.Exif:
        """None of the tags, since one that is malformed can fail the file."""
        return Image.Exif()

    def load_read(self, read_bytes: int) -> bytes:
        """Some cameras leave out the end marker. A file that has lost pixels still fails."""
        data = super().load_read(read_bytes)
        if data or self._ended:
            return data
        self._ended = True
        return bytes(READ_AHEAD)


class _Gif(GifImageFile):
    def _is_palette_needed(self, p: bytes) -> bool:
        """Even a grey one. Without it, Pillow garbles the coloured frames after a grey first."""
        return True


def header(file: IO[bytes]) -> Image.Image:
    """The image in ``file``, unloaded. (By path, Pillow turns some rotated TIFFs wrongly.)"""
    for kind in _Jpeg, _Gif:
        with suppress(SyntaxError):  # Pillow's word for "another format"
            file.seek(0)
            return kind(file)
    try:
        image = Image.open(file)
    except (UnidentifiedImageError, ValueError):
        file.seek(0)
        if file.read(len(PNG)) != PNG:
            raise
        image = Image.open(_without_unsound_metadata(file))
    require(image.format != "EPS", "is PostScript, a program rather than a photo")
    return image


def header_unless_raw(file: IO[bytes], name: str) -> Image.Image | None:
    """:func:`header`, or None if ``file`` is a camera's RAW file."""
    named_raw = Path(name).suffix.lower() in raw.SUFFIXES
    try:
        image = header(file)
    except UnidentifiedImageError:
        if named_raw:
            return None
        raise
    if not isinstance(image, TiffImageFile):
        return image
    tags = image.tag_v2
    hides_photo = _is_thumbnail(image) and ExifTags.Base.SubIFDs in tags
    return None if named_raw or hides_photo or ExifTags.Base.DNGVersion in tags else image


def frames(image: Image.Image) -> Sequence[int]:
    """Where the pictures of an animation or a TIFF are, less any thumbnails. Else it is empty."""
    if not isinstance(image, TiffImageFile):
        return range(image.n_frames if image.format in ANIMATED else 0)  # type: ignore[attr-defined]
    pages = []
    with suppress(Exception):  # a later page may be of a kind that Pillow fails on, in any way
        for page in range(MOST_PAGES):
            image.seek(page)
            if not _is_thumbnail(image):
                pages.append(page)
    return pages or [0]


def _is_thumbnail(page: TiffImageFile) -> bool:
    return bool(page.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & NOT_A_PAGE)


def _without_unsound_metadata(png: IO[bytes]) -> BytesIO:
    """The chunks that follow a PNG's signature, less those that viewers skip and Pillow refuses."""
    kept = [PNG]
    while len(head := png.read(8)) == 8:
        length, kind = struct.unpack(">I4s", head)
        body, checksum = png.read(length), png.read(4)
        sound = zlib.crc32(kind + body).to_bytes(4) == checksum and kind not in PNG_TEXT
        if sound or kind[:1].isupper():  # a capital marks a chunk that the picture needs
            kept += head, body, checksum
    return BytesIO(b"".join(kept))
