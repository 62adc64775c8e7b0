"""Images as people bring them, turned into upright 8-bit pixels and framed for a model."""

import hashlib
import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from ..basics.errors import QFaceError, require
from . import formats, raw
from .colours import eight_bit, flattened, srgb_transform
from .orientation import SIDEWAYS, TURNS, orientation

FileBytes = bytes | bytearray | memoryview
Source = str | os.PathLike[str] | FileBytes | IO[bytes] | Image.Image | np.ndarray | Tensor
# The least shorter side to decode to, or a function from the full height and width to that.
Side = int | Callable[[int, int], int]

MAX_PIXELS = 120_000_000
MAX_STREAM_BYTES = 4 * MAX_PIXELS  # the largest picture, uncompressed and with transparency
BLOCK_BYTES = 1 << 20
STRIP_PIXELS = 400_000  # of a large picture that are converted at a time, and so stay in the cache
MIN_SIDE = 16
DRAFT_SIDE = 360
DIGEST_LENGTH = 24  # hexadecimal digits
PHOTO_SUFFIXES = raw.SUFFIXES | frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
HEIC_HINT = " (HEIC photos need the extra: pip install '.[heic]')"

if importlib.util.find_spec("pillow_heif"):
    importlib.import_module("pillow_heif").register_heif_opener()
    HEIC_HINT = ""


@dataclass(frozen=True)
class Picture:
    """Upright ``(H, W, 3)`` uint8 sRGB pixels, at ``scale`` times the size of their source.

    ``source_size`` is the source's height and width, which a rounded shape and ``scale`` only
    approach. ``unconverted`` is the picture before a colour profile changed it, if one did. It
    is number ``frame``, from 0, of the ``frames`` in its file.
    """

    pixels: np.ndarray
    scale: float = 1.0
    source_size: tuple[int, int] | None = None
    unconverted: Image.Image | None = field(default=None, repr=False)
    frame: int = 0
    frames: int = 1
    exif: bytes | None = field(default=None, repr=False)

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the upright source."""
        height, width = self.pixels.shape[:2]
        return self.source_size or (round(height / self.scale), round(width / self.scale))

    @property
    def is_blank(self) -> bool:
        return _is_flat(self.pixels[len(self.pixels) // 2]) and _is_flat(self.pixels)

    def require_content(self, name: str) -> None:
        require(not self.is_blank, f"{name}: is blank, one flat colour", "blank_image")

    def digest(self) -> str:
        """What identifies a photo, whatever its file is called and whichever profile it names."""
        pixels = self.pixels if self.unconverted is None else _rgb(self.unconverted)
        return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:DIGEST_LENGTH]


def source_name(source: Source) -> str:
    """What to call ``source`` in a message: its path, or its name if it is an open file."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "<image>"


def looks_like_image(path: Path) -> bool:
    """Whether ``path`` is named as a photo or begins as one. A damaged photo still counts."""
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            formats.header(file)
    except Exception as error:  # text can begin as some formats do, and fail in any way
        unreadable = isinstance(error, OSError) and error.errno
        return bool(unreadable) or isinstance(error, Image.DecompressionBombError | Warning)
    return True


def read_image(
    source: Source,
    side: Side = DRAFT_SIDE,
    name: str = "",
    max_pixels: int = MAX_PIXELS,
    to_srgb: bool = True,
    frame: int = 0,
) -> Picture:
    """Decode ``source``, set it upright and convert it to sRGB.

    Args:
        source: A path, a file's bytes, a file open in binary mode, a Pillow image, an array of
            ``(H, W)`` or ``(H, W, C)``, or a tensor of ``(H, W)`` or ``(C, H, W)``. Arrays and
            tensors are RGB, and hold 8-bit values or floats from 0 to 1.
        side: A large image is shrunk, while its shorter side stays at least this.
        name: What errors call the image.
        max_pixels: A larger image is refused, before it is decoded. At most ``MAX_PIXELS``.
        to_srgb: Whether to honour a colour profile. The digest is the same either way.
        frame: Which picture to take, from 0, if the file has several.

    >>> picture = read_image(np.eye(800), side=200)
    >>> picture.pixels.shape, picture.scale, picture.size
    ((200, 200, 3), 0.25, (800, 800))
    """
    name = name or source_name(source)
    max_pixels = min(max_pixels, MAX_PIXELS)
    try:
        picture = _decode(source, _Request(side, max_pixels, to_srgb, frame, name))
        height, width = picture.pixels.shape[:2]
        require(
            min(height, width) >= MIN_SIDE,
            f"{width}×{height} pixels is too small to hold a face (the least is {MIN_SIDE})",
        )
    except UnidentifiedImageError:
        hint = HEIC_HINT if name.lower().endswith((".heic", ".heif")) else ""
        raise QFaceError(f"{name}: is empty or not an image{hint}", "bad_image") from None
    except Image.DecompressionBombError:
        raise QFaceError(f"{name}: has over {max_pixels:,} pixels", "too_many_pixels") from None
    except Exception as error:  # Pillow's many decoders raise many kinds on a damaged file
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        too_large = isinstance(error, QFaceError) and error.code == "too_many_pixels"
        raise QFaceError(
            f"{name}: {cause}", "too_many_pixels" if too_large else "bad_image"
        ) from error
    if picture.frames == 1:  # an animation may begin with a blank
        picture.require_content(name)
    return picture


def file_bytes(file: IO[bytes]) -> bytes:
    """All of an open ``file``: from its start, as Pillow reads it, or what a stream has left."""
    require(isinstance(file.read(0), bytes), "is open in text mode; open it with 'rb'")
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)
    content = BytesIO()
    while block := file.read(BLOCK_BYTES):
        content.write(block)
        require(content.tell() <= MAX_STREAM_BYTES, f"is over {MAX_STREAM_BYTES:,} bytes")
    return content.getvalue()


def frame(pixels: np.ndarray, size: tuple[int, int]) -> Tensor:
    """The centre of ``(H, W, 3)`` pixels, cropped to the shape of ``size`` and resized to it."""
    height, width = pixels.shape[:2]
    zoom = min(height / size[0], width / size[1])
    top, left = (round((n - zoom * m) / 2) for n, m in zip((height, width), size, strict=True))
    centre = pixels[top : height - top, left : width - left]
    if zoom <= 1:  # enlarging needs no antialiasing, and OpenCV does it three times sooner
        return torch.from_numpy(cv2.resize(centre, size[::-1])).permute(2, 0, 1)
    image = torch.from_numpy(np.require(centre, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)
    return F.interpolate(image, size, mode="bilinear", antialias=True)[0]


class _Request(NamedTuple):
    """What :func:`read_image` was asked for."""

    side: Side
    max_pixels: int
    to_srgb: bool
    frame: int
    name: str

    def least_side(self, size: tuple[int, int]) -> int:
        return self.side(*size) if callable(self.side) else self.side

    def admit(self, size: tuple[int, int]) -> None:
        require(
            size[0] * size[1] <= self.max_pixels,
            f"has over {self.max_pixels:,} pixels",
            "too_many_pixels",
        )


def _decode(source: Source, request: _Request) -> Picture:
    if isinstance(source, Tensor):
        return _from_array(_as_array(source), request)
    if isinstance(source, np.ndarray):
        return _from_array(source, request)
    if isinstance(source, Image.Image):
        request.admit(source.size)
        return _from_pillow(source, request, source.size)
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            return _from_file(file, request)
    if isinstance(source, FileBytes):
        return _from_file(BytesIO(source), request)
    require(hasattr(source, "read"), f"a {type(source).__name__} is not an image")
    return _from_file(BytesIO(file_bytes(source)), request)


def _from_file(file: IO[bytes], request: _Request) -> Picture:
    image = formats.header_unless_raw(file, request.name) or raw.developed(file, request.admit)
    frames = formats.frames(image)
    if frames:
        image.seek(frames[request.frame])
    stored_size = image.size
    request.admit(stored_size)
    least = request.least_side(_upright_size(stored_size, orientation(image)))
    image.draft(None, (least, least))
    picture = _from_pillow(image, request, stored_size)
    return replace(
        picture, frame=request.frame, frames=len(frames) or 1, exif=image.info.get("exif")
    )


def _from_pillow(image: Image.Image, request: _Request, stored_size: tuple[int, int]) -> Picture:
    """``stored_size`` is the width and height that ``image`` had before any draft."""
    scale = image.width / stored_size[0]
    image.load()  # a PNG's metadata may follow its pixels
    profile = image.info.get("icc_profile") if request.to_srgb else None
    turn = orientation(image)
    size = _upright_size(stored_size, turn)
    image = flattened(image.transpose(TURNS[turn]) if turn in TURNS else image)
    factor = max(1, min(image.size) // request.least_side(size))
    plain = _reduced(image.convert("RGB") if image.mode == "CMYK" else image, factor)
    transform = srgb_transform(profile, image.mode) if isinstance(profile, bytes) else None
    if transform is None:
        return Picture(_rgb(plain), scale / factor, size)
    converted = transform.apply(_reduced(image, factor) if image.mode == "CMYK" else plain)
    return Picture(_rgb(converted), scale / factor, size, plain)


def _as_array(tensor: Tensor) -> np.ndarray:
    if tensor.is_floating_point() and tensor.dtype != torch.float64:
        tensor = tensor.float()  # numpy has no bfloat16
    array = tensor.numpy(force=True)
    return array.transpose(1, 2, 0) if array.ndim == 3 else array


def _from_array(array: np.ndarray, request: _Request) -> Picture:
    require(
        array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)),
        "an image needs 1, 3 or 4 channels (last in an array, first in a tensor), "
        f"not the shape {array.shape}",
    )
    height, width = array.shape[:2]
    request.admit((width, height))
    require(array.size, f"{width}×{height} pixels is empty")
    array = eight_bit(array)
    if array.shape[2:] != (4,) and min(height, width) < 2 * request.least_side((height, width)):
        array = np.ascontiguousarray(array)  # nothing to shrink or flatten, so no need of Pillow
        return Picture(
            array if array.shape[2:] == (3,) else cv2.cvtColor(array, cv2.COLOR_GRAY2RGB)
        )
    image = Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    return _from_pillow(image, request, image.size)


def _upright_size(stored_size: tuple[int, int], turn: int) -> tuple[int, int]:
    """From Pillow's width and height, as stored, to the upright height and width."""
    width, height = stored_size
    return (width, height) if turn in SIDEWAYS else (height, width)


def _reduced(image: Image.Image, factor: int) -> Image.Image:
    return image.reduce(factor) if factor > 1 else image


def _rgb(image: Image.Image) -> np.ndarray:
    """A writable ``(H, W, 3)`` array of an image in mode L or RGB."""
    if image.mode == "L":
        return cv2.cvtColor(np.asarray(image), cv2.COLOR_GRAY2RGB)
    # Pillow keeps four bytes a pixel, and OpenCV drops the fourth in half the time that it does.
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        end = min(top + rows, image.height)
        strip = image if end - top == image.height else image.crop((0, top, image.width, end))
        padded = np.frombuffer(strip.tobytes("raw", "RGBX"), np.uint8).reshape(end - top, -1, 4)
        cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB, pixels[top:end])
    return pixels


def _is_flat(pixels: np.ndarray) -> bool:
    values = pixels.reshape(-1)
    return np.array_equal(values[3:], values[:-3])
