"""Images as people bring them, turned into upright 8-bit pixels and framed for a model."""

import hashlib
import importlib.util
import os
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from ..errors import QFaceError, require

Source = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor
# The least shorter side to decode to, or a function from the full height and width to that.
Side = int | Callable[[int, int], int]

MAX_PIXELS = 120_000_000
MIN_SIDE = 16
DRAFT_SIDE = 360
_ONE_AT_A_TIME = threading.Lock()  # catch_warnings is not safe among threads
PHOTO_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
HEIC_HINT = " (HEIC photos need the extra: pip install 'qface-torch[heic]')"

if importlib.util.find_spec("pillow_heif"):
    importlib.import_module("pillow_heif").register_heif_opener()
    HEIC_HINT = ""


class BlankImage(QFaceError):
    """Every pixel is the same. As a probe of an evaluation, it counts as answered "unknown"."""


@dataclass(frozen=True)
class Picture:
    """Upright ``(H, W, 3)`` uint8 pixels, at ``scale`` times the size of their source."""

    pixels: np.ndarray
    scale: float = 1.0

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the upright source."""
        height, width = self.pixels.shape[:2]
        return round(height / self.scale), round(width / self.scale)

    def digest(self) -> str:
        """What identifies a photo, whatever its file is called."""
        return hashlib.sha256(np.ascontiguousarray(self.pixels).data).hexdigest()[:24]


def source_name(source: Source) -> str:
    """What to call ``source`` in a message."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "<image>"


def looks_like_image(path: Path) -> bool:
    """Whether ``path`` is named as a photo or begins as one. A damaged photo still counts."""
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return True
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path):
            return True
    except Exception as error:  # text can begin as some formats do, and fail in any way
        unreadable = isinstance(error, OSError) and error.errno
        return bool(unreadable) or isinstance(error, Image.DecompressionBombError)


def read_image(source: Source, side: Side = DRAFT_SIDE, name: str = "") -> Picture:
    """Decode ``source``. A large image is shrunk, while its shorter side stays at least ``side``.

    Arrays are ``(H, W)`` or ``(H, W, C)``, tensors ``(H, W)`` or ``(C, H, W)``; both hold 8-bit
    values, or floats from 0 to 1.
    """
    name = name or source_name(source)
    try:
        picture = _shrunk(_decode(source, side), side)
        height, width = picture.pixels.shape[:2]
        require(
            min(height, width) >= MIN_SIDE,
            f"{width}×{height} pixels is too small to hold a face (the least is {MIN_SIDE})",
        )
    except UnidentifiedImageError:
        hint = HEIC_HINT if name.lower().endswith((".heic", ".heif")) else ""
        raise QFaceError(f"{name}: is empty or not an image{hint}") from None
    except Image.DecompressionBombError:
        raise QFaceError(f"{name}: has over {MAX_PIXELS:,} pixels") from None
    except Exception as error:  # Pillow's many decoders raise many kinds on a damaged file
        cause = getattr(error, "strerror", None) or str(error)
        raise QFaceError(f"{name}: {cause}") from error
    flat = picture.pixels.reshape(-1)
    if np.array_equal(flat[3:], flat[:-3]):
        raise BlankImage(f"{name}: is blank, one flat colour")
    return picture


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


def _decode(source: Source, side: Side) -> Picture:
    if isinstance(source, Tensor):
        array = source.detach().cpu().numpy()
        source = array.transpose(1, 2, 0) if array.ndim == 3 else array
    if isinstance(source, np.ndarray):
        return Picture(_from_array(source))
    if isinstance(source, Image.Image):
        return Picture(_from_pillow(source))
    require(isinstance(source, str | os.PathLike), f"a {type(source).__name__} is not an image")
    # By path, Pillow turns rotated uncompressed TIFFs wrongly. Its warnings are about metadata.
    with Path(source).open("rb") as file, _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        image = Image.open(file)
        full_width = image.width
        require(image.width * image.height <= MAX_PIXELS, f"has over {MAX_PIXELS:,} pixels")
        image.draft(None, (_least(side, image.height, image.width),) * 2)
        scale = image.width / full_width
        return Picture(_from_pillow(image), scale)


def _least(side: Side, height: int, width: int) -> int:
    return side(height, width) if callable(side) else side


def _shrunk(picture: Picture, side: Side) -> Picture:
    factor = min(picture.pixels.shape[:2]) // _least(side, *picture.size)
    if factor < 2:
        return picture
    return Picture(np.array(Image.fromarray(picture.pixels).reduce(factor)), picture.scale / factor)


def _from_pillow(image: Image.Image) -> np.ndarray:
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        return _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: np.ndarray) -> np.ndarray:
    require(
        array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4)),
        "an image needs 1, 3 or 4 channels (last in an array, first in a tensor), "
        f"not the shape {array.shape}",
    )
    require(array.shape[0] * array.shape[1] <= MAX_PIXELS, f"has over {MAX_PIXELS:,} pixels")
    if array.dtype != np.uint8:
        require(np.isfinite(array).all() and array.min() >= 0, "has negative or undefined pixels")
        top = float(array.max())
        white = 1 if top < 2 else 255 if top <= 255 else 2 ** int(top).bit_length() - 1
        array = np.rint(array * (255 / white)).astype(np.uint8)
    if array.ndim == 3 and array.shape[2] == 4:
        return _from_pillow(Image.fromarray(array))
    grey = array.ndim == 2 or array.shape[2] == 1
    array = np.ascontiguousarray(array)
    return cv2.cvtColor(array, cv2.COLOR_GRAY2RGB) if grey else array
