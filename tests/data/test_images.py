import io
import os
import struct
import threading
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from qface_torch import QFaceError
from qface_torch.data.images import frame, looks_like_image, read_image, source_name

pytestmark = pytest.mark.filterwarnings("error")


def encoded(image, kind, **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def exif_of(*entries, order="<"):
    """An EXIF block of (tag, type, count, four bytes) entries, however wrong they are."""
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(entries))
    return (
        b"Exif\0\0" + head + b"".join(struct.pack(order + "HHI4s", *e) for e in entries) + bytes(4)
    )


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
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    png = encoded(colour, "png")
    header = b"IHDR" + struct.pack(">II", 12000, 12000) + png[24:29]
    for cause, data in {
        "empty": b"",
        "not an image": b"<html>",
        "truncated": encoded(colour, "jpeg")[:900],
        "PostScript": encoded(colour, "eps"),
        "too small": encoded(colour.resize((2, 2)), "png"),
        "blank": encoded(Image.new("RGB", (50, 50), "teal"), "png"),
        "120,000,000 pixels": png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
    }.items():
        (tmp_path / "bad.jpg").write_bytes(data)
        with pytest.raises(QFaceError, match=f"bad.jpg: .*{cause}"):
            read_image(tmp_path / "bad.jpg")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("turn", range(10))
def test_every_orientation_is_read_as_pillow_reads_it(turn, order, colour):
    exif = exif_of((274, 3, 1, struct.pack(order + "H", turn)), order=order)
    data = encoded(colour, "jpeg", exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert np.array_equal(read_image(data).pixels, expected)
    assert read_image(data).size == expected.shape[:2]


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
@pytest.mark.parametrize(
    "damage",
    [(282, 2, 3, b"72"), (282, 2, 2, b"7"), (271, 2, 99, b"\xff\xff\0\0"), (282, 3, 2, b"\1\0\1")],
    ids=["text resolution", "one-letter resolution", "make past the end", "two resolutions"],
)
def test_a_malformed_tag_neither_refuses_a_photo_nor_leaves_it_sideways(damage, kind, colour):
    exif = exif_of(*sorted([damage, (274, 3, 1, b"\6"), (296, 3, 1, b"\2")]))
    sideways = colour.transpose(Image.Transpose.ROTATE_90)
    assert close(encoded(sideways, kind, exif=exif, quality=95), colour)


def test_garbage_in_place_of_metadata_is_ignored(colour):
    for exif in b"garbage!", b"Exif\0\0II*\0\xff\xff\0\0", b"Exif\0\0MM":
        assert close(encoded(colour, "png", exif=exif), colour)
    for key in "exif", "Raw profile type exif", "icc_profile":
        (text := PngImagePlugin.PngInfo()).add_text(key, "\nexif\n9\nnot hexadecimal")
        assert close(encoded(colour, "png", pnginfo=text), colour)


def test_an_orientation_in_xmp_counts_too(colour):
    sideways = colour.transpose(Image.Transpose.ROTATE_90)
    assert close(encoded(sideways, "jpeg", xmp=b'<a tiff:Orientation="6"/>', quality=95), colour)


def test_a_heic_photo_is_read(colour):
    pytest.importorskip("pillow_heif")
    assert close(encoded(colour, "heif", quality=90), colour)


def test_bytes_files_and_pipes_are_the_same_picture(colour, tmp_path):
    (path := tmp_path / "a.png").write_bytes(data := encoded(colour, "png"))
    colour.save(just_written := io.BytesIO(), "png")
    reading, writing = os.pipe()
    os.write(writing, encoded(colour.resize((20, 20)), "png"))
    os.close(writing)
    with path.open("rb") as file, open(reading, "rb") as pipe:
        for form in data, bytearray(data), memoryview(data), just_written, file:
            assert np.array_equal(read_image(form).pixels, colour)
        assert np.array_equal(read_image(pipe).pixels, colour.resize((20, 20)))
        assert [source_name(form) for form in (file, pipe, data)] == [str(path), *["<image>"] * 2]
        assert not file.closed
    with path.open() as file, pytest.raises(QFaceError, match=r"a\.png: is open in text mode"):
        read_image(file)


def test_a_lower_limit_is_kept_from_the_header_alone(colour):
    header = encoded(colour, "png")[:60]
    for source in header, colour, np.array(colour):
        with pytest.raises(QFaceError, match="has over 5,119 pixels"):
            read_image(source, max_pixels=64 * 80 - 1)
    assert read_image(colour, max_pixels=64 * 80).size == (80, 64)


def test_threads_decode_at_once_and_leave_the_warning_filters_alone(colour, tmp_path):
    (path := tmp_path / "photo").write_bytes(encoded(colour, "jpeg"))
    both = threading.Barrier(2, timeout=10)
    filters = list(warnings.filters)

    def side(height, width):  # called in the midst of decoding
        both.wait()
        assert warnings.filters == filters
        return 360

    with ThreadPoolExecutor(2) as pool:
        assert [p.size for p in pool.map(read_image, [path] * 2, [side] * 2)] == [(80, 64)] * 2
    assert looks_like_image(path)


@pytest.mark.parametrize("kind", ["jpeg", "bmp", "tiff"])
def test_a_shrunk_picture_knows_its_exact_upright_size(kind, colour):
    turned = {} if kind == "bmp" else {"exif": exif_of((274, 3, 1, b"\6"))}
    asked = set()
    data = encoded(colour.resize((403, 301)), kind, **turned)
    picture = read_image(data, lambda *size: asked.add(size) or 30)
    assert picture.scale < 0.2
    assert {picture.size} == asked == {(403, 301) if turned else (301, 403)}


@pytest.mark.parametrize(("brightest", "factor"), [(100, 257), (30, 257), (12, 257), (12, 256)])
def test_a_dark_deep_picture_stays_dark(brightest, factor, colour):
    dark = (np.array(colour.convert("L")) / 255 * brightest).astype(np.uint16)
    data = encoded(Image.fromarray(dark * factor), "png")
    assert np.array_equal(read_image(data).pixels[..., 0], dark)


@pytest.mark.parametrize("white", [4095, 65535])
def test_a_dim_scan_keeps_its_brightness(white, colour):
    grey = np.array(colour.convert("L")) / 4
    assert close((grey / 255 * white).astype(np.uint16), Image.fromarray(grey.astype(np.uint8)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_tensors_of_any_float_type_are_read(dtype, colour):
    tensor = torch.from_numpy(np.array(colour)).permute(2, 0, 1) / 255
    pixels = read_image(tensor.to(dtype).requires_grad_()).pixels
    assert np.abs(pixels.astype(int) - np.array(colour)).max() <= 1


def test_one_different_pixel_is_not_blank():
    pixels = np.full((20, 20, 3), (1, 2, 3), np.uint8)
    with pytest.raises(QFaceError, match="blank"):
        read_image(pixels)
    pixels[-1, -1, 2] = 4
    assert read_image(pixels).size == (20, 20)


@pytest.mark.parametrize("size", [(40, 32), (160, 128)])
def test_framing_ignores_the_default_dtype(size, colour):
    expected = frame(np.array(colour), size)
    torch.set_default_dtype(torch.float64)
    try:
        framed = frame(np.array(colour), size)
    finally:
        torch.set_default_dtype(torch.float32)
    assert framed.dtype == torch.uint8 and framed.equal(expected)
