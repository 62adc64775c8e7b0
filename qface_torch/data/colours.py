"""From the values that an image stores to 8-bit sRGB: bit depth, transparency and profiles."""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from ..basics.errors import require

BIT_DEPTHS = (8, 12, 16)  # what cameras and scanners put in a wider type, without saying which
WIDENINGS = (257, 256)  # what programs multiply 8-bit values by, to store them in 16 bits
SRGB_TOLERANCE = 2  # levels by which the many makers' sRGB profiles differ
CACHED_PROFILES = 16


def eight_bit(values: np.ndarray) -> np.ndarray:
    """``values`` of any numeric type as uint8, with white at 255."""
    if values.dtype == np.uint8:
        return values
    require(np.isfinite(values).all() and values.min() >= 0, "has negative or undefined pixels")
    return np.rint(values * (255 / _white(values))).astype(np.uint8)


def _white(values: np.ndarray) -> int:
    """The value that stands for white. It is a usual depth's, so a dark picture stays dark.

    Only a 16-bit picture with nothing above a sixteenth of white can be taken for a shallower one.
    """
    brightest = float(values.max())
    if brightest < 2:  # floats from 0 to 1, which resampling may overshoot
        return 1
    bits = int(brightest).bit_length()
    depth = next((depth for depth in BIT_DEPTHS if bits <= depth), bits)
    if depth == 12 and any(not (values % factor).any() for factor in WIDENINGS):
        depth = 16
    return 2**depth - 1


def flattened(image: Image.Image) -> Image.Image:
    """``image`` in mode L, RGB or CMYK, with anything transparent laid over white."""
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        return Image.fromarray(eight_bit(np.asarray(image)))
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


@lru_cache(CACHED_PROFILES)
def srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """What takes pixels of ``mode`` from an ICC ``profile`` to sRGB.

    None if the profile is sRGB already, is damaged, or is for another mode.
    """
    swatches = _swatches(mode)
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(
            ImageCms.getOpenProfile(BytesIO(profile)), srgb, mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    change = np.asarray(transform.apply(swatches), int) - np.asarray(swatches.convert("RGB"))
    return transform if np.abs(change).max() > SRGB_TOLERANCE else None


def _swatches(mode: str) -> Image.Image:
    """A row of colours from all over the cube, on which to see what a profile does."""
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1)
    return Image.fromarray(cube.reshape(1, -1, 3)).convert(mode)
