"""Colour profiles, written here from their standards' numbers and checked against the formulas."""

import hashlib
import io
import itertools
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from qface_torch.data.images import read_image

D50 = (0.9642, 1.0, 0.8249)
# Each row is a primary's XYZ, adapted to D50.
SRGB = [(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7139)]
DISPLAY_P3 = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
ADOBE_RGB = [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]


def srgb_to_light(v):
    return np.where(v <= 0.04045, v / 12.92, ((v + 0.055) / 1.055) ** 2.4)


def light_to_srgb(light):
    light = light.clip(0, 1)
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def fixed(values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def words(values):
    return np.rint(np.asarray(values) * 65535).astype(">u2").tobytes()


def curve(to_light):
    return b"curv" + struct.pack(">II", 0, 1024) + words(to_light(np.linspace(0, 1, 1024)))


def profile(kind, space, tags):
    start = 132 + 12 * len(tags)
    table = body = b""
    for name, data in tags.items():
        table += struct.pack(">4sII", name.encode(), start + len(body), len(data))
        body += data
    head = struct.pack(
        ">I4xI4s4s4s12x4s28x", start + len(body), 2 << 24, kind, space, b"XYZ ", b"acsp"
    )
    return (head + fixed(D50)).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


def rgb_profile(primaries, to_light):
    tags = {f"{c}XYZ": b"XYZ \0\0\0\0" + fixed(p) for c, p in zip("rgb", primaries, strict=True)}
    return profile(b"mntr", b"RGB ", tags | {f"{c}TRC": curve(to_light) for c in "rgb"})


def saved(image, icc, kind="png"):
    image.save(data := io.BytesIO(), kind, icc_profile=icc)
    return data.getvalue()


@pytest.mark.parametrize("side", [360, 20])
@pytest.mark.parametrize(
    ("primaries", "to_light"), [(DISPLAY_P3, srgb_to_light), (ADOBE_RGB, lambda v: v**2.2)]
)
def test_a_wide_gamut_is_converted_and_keeps_its_digest(primaries, to_light, side, colour):
    stored = np.array(colour.reduce(max(1, 64 // side)))
    expected = light_to_srgb(to_light(stored / 255) @ np.array(primaries) @ np.linalg.inv(SRGB))
    picture = read_image(saved(colour, rgb_profile(primaries, to_light)), side)
    assert np.abs(picture.pixels - expected).max() < 2 < np.abs(stored - expected).mean()
    assert picture.digest() == hashlib.sha256(stored.tobytes()).hexdigest()[:24]
    unconverted = read_image(saved(colour, rgb_profile(primaries, to_light)), side, to_srgb=False)
    assert np.array_equal(unconverted.pixels, stored)


@pytest.mark.parametrize("mode", ["L", "LA", "I;16"])
def test_a_grey_profile_is_honoured(mode, colour):
    grey = np.array(colour.convert("L"))
    image = Image.fromarray(grey * np.uint16(257) if mode == "I;16" else grey).convert(mode)
    picture = read_image(saved(image, profile(b"mntr", b"GRAY", {"kTRC": curve(lambda v: v)})))
    assert np.abs(picture.pixels - light_to_srgb(grey / 255)[..., None]).max() < 2
    assert picture.digest() == read_image(grey).digest()


def test_a_cmyk_profile_is_honoured(colour):
    """These inks take away light in proportion, which is not how Pillow converts CMYK."""
    corners = np.array(list(itertools.product((0, 1), repeat=4)))
    xyz = (1 - corners[:, :3]) * (1 - corners[:, 3:]) @ np.array(SRGB)
    table = b"mft2" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + fixed(np.eye(3).ravel())
    table += struct.pack(">HH", 2, 2) + words([0, 1] * 4) + words(xyz / 2) + words([0, 1] * 3)
    data = saved(colour.convert("CMYK"), profile(b"prtr", b"CMYK", {"A2B0": table}), "tiff")
    picture = read_image(data, 32)
    stored = colour.reduce(2)
    assert np.abs(picture.pixels - light_to_srgb(np.array(stored) / 255)).mean() < 2
    assert picture.digest() == read_image(stored).digest()


def test_srgb_and_unusable_profiles_change_no_pixel(colour):
    for icc in (
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        rgb_profile(SRGB, srgb_to_light),
        rgb_profile(DISPLAY_P3, srgb_to_light)[:200],
        profile(b"mntr", b"GRAY", {"kTRC": curve(lambda v: v)}),
        b"not a profile",
    ):
        assert np.array_equal(read_image(saved(colour, icc)).pixels, colour)
