import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from qface_torch import QFaceError
from qface_torch.data.images import frame, read_image


def close(source, expected):
    return (
        np.abs(read_image(source).pixels.astype(int) - np.array(expected.convert("RGB"))).mean() < 4
    )


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_sideways_photo_is_set_upright(suffix, colour, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    colour.transpose(Image.Transpose.ROTATE_90).save(
        path := tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95
    )
    assert close(path, colour)


@pytest.mark.parametrize(
    ("top", "dtype"), [(65535, np.uint16), (4095, np.uint16), (1, np.float32), (255, np.float32)]
)
def test_deep_and_float_pixels_are_scaled(top, dtype, colour, tmp_path):
    grey = colour.convert("L")
    Image.fromarray((np.array(grey) / 255 * top).astype(dtype)).save(tmp_path / "a.tif")
    assert close(tmp_path / "a.tif", grey)


def test_hidden_pixels_stay_hidden(colour, tmp_path):
    pixels = np.array(colour.convert("RGBA"))
    pixels[:8] = (255, 0, 255, 0)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png").pixels[:8] == 255).all()


def test_every_form_in_memory_is_the_same_picture(colour):
    array = np.array(colour)
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    forms = [
        colour,
        array,
        array / 255,
        tensor,
        tensor / 255,
        array[::-1].copy()[::-1],
        colour.convert("RGBA"),
    ]
    assert len({read_image(form).digest() for form in forms}) == 1


@pytest.mark.parametrize("suffix", ["jpg", "bmp"])
def test_a_large_photo_is_shrunk_and_says_by_how_much(suffix, colour, tmp_path):
    colour.resize((1600, 2000)).save(path := tmp_path / f"a.{suffix}")
    picture = read_image(path)
    assert (picture.pixels.shape, picture.scale) == ((500, 400, 3), 0.25)


def test_framing_crops_and_never_squashes(colour):
    wide = np.pad(np.array(colour), ((0, 0), (30, 30), (0, 0)))
    assert frame(wide, (40, 32)).equal(frame(np.array(colour), (40, 32)))


def test_unusable_files_are_refused_by_name_and_cause(colour, tmp_path):
    def encoded(image, kind):
        image.save(data := io.BytesIO(), kind)
        return data.getvalue()

    png = encoded(colour, "png")
    header = b"IHDR" + struct.pack(">II", 12000, 12000) + png[24:29]
    for cause, data in {
        "empty": b"",
        "not an image": b"<html>",
        "truncated": encoded(colour, "jpeg")[:900],
        "too small": encoded(colour.resize((2, 2)), "png"),
        "blank": encoded(Image.new("RGB", (50, 50), "teal"), "png"),
        "120,000,000 pixels": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
    }.items():
        (tmp_path / "bad.jpg").write_bytes(data)
        with pytest.raises(QFaceError, match=f"bad.jpg: .*{cause}"):
            read_image(tmp_path / "bad.jpg")
