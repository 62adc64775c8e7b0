"""Files as cameras and editors really write them."""

import importlib.util
import io
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from qface_torch import QFaceError, QFaceWarning, group
from qface_torch.data.images import read_image

SHORT, LONG, BYTE = 3, 4, 1
SIZE = (320, 240)


def encoded(image, kind, **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def gap(picture, image):
    return np.abs(picture.pixels.astype(int) - np.array(image.convert("RGB"))).mean()


def tiff(*pictures, **first_tags):
    """Each picture is (tags, bytes). The later ones hang under the first, as a camera's do."""
    head, body = b"II*\0\x08\0\0\0", b""
    for number, (tags, data) in enumerate(pictures):
        tags = tags | {273: 2048 + len(body), 278: tags[257], 279: len(data)}
        entries = {tag: (LONG, 1, value) for tag, value in tags.items()}
        if 33422 in tags:
            entries |= {33421: (SHORT, 2, 0x20002), 33422: (BYTE, 4, tags[33422])}
        if number == 0:
            entries[330] = (LONG, len(pictures) - 1, 512)
            if first_tags.get("dng"):
                entries[50706] = (BYTE, 4, 0x0401)
        rows = [struct.pack("<HHII", tag, *entry) for tag, entry in sorted(entries.items())]
        head = head + struct.pack("<H", len(rows)) + b"".join(rows)
        head, body = head.ljust(512 * (number + 1), b"\0"), body + data
    return head.ljust(2048, b"\0") + body


def dng(photo, preview_size, orientation=1, marked=True):
    """A JPEG preview first, and under it the photo as an RGGB sensor would give it."""
    light = (np.array(photo) / 255) ** 2.2 * 65535
    rows, columns = np.indices(light.shape[:2])
    mosaic = light[rows, columns, rows % 2 + columns % 2].astype("<u2")
    first = {254: 1, 256: preview_size[0], 257: preview_size[1], 258: 8, 259: 7, 262: 6}
    sensor = {254: 0, 256: photo.width, 257: photo.height, 258: 16, 259: 1, 262: 32803}
    return tiff(
        (first | {274: orientation, 277: 3}, encoded(photo.resize(preview_size), "JPEG")),
        (sensor | {277: 1, 33422: 0x02010100}, mosaic.tobytes()),
        dng=marked,
    )


@pytest.mark.parametrize("preview", [(64, 48), SIZE])
@pytest.mark.parametrize(("orientation", "degrees"), [(1, 0), (3, 180), (6, -90), (8, 90)])
def test_a_raw_file_is_read_whole_and_upright(preview, orientation, degrees, colour):
    photo = colour.resize(SIZE)
    picture = read_image(dng(photo, preview, orientation))
    upright = np.array(photo.rotate(degrees, expand=True))
    assert picture.pixels.shape == upright.shape
    assert np.corrcoef(picture.pixels.ravel(), upright.ravel())[0, 1] > 0.95


def test_a_raw_file_that_cannot_be_read_is_never_taken_for_its_thumbnail(colour, monkeypatch):
    with pytest.raises(QFaceError, match="RAW file that is damaged, or of an unknown camera"):
        read_image(dng(colour.resize(SIZE), (64, 48), marked=False)[:3000])
    with pytest.raises(QFaceError, match="has over 10,000 pixels"):
        read_image(dng(colour.resize(SIZE), (64, 48)), max_pixels=10_000)
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(QFaceError, match=r"needs the extra: pip install '\.\[raw\]'"):
        read_image(dng(colour.resize(SIZE), (64, 48)))


def test_a_jpeg_with_a_raw_name_is_still_a_jpeg(colour):
    assert gap(read_image(encoded(colour, "JPEG"), name="a.NEF"), colour) < 4


def test_a_jpeg_needs_all_its_pixels_but_not_its_end_marker(colour):
    whole = encoded(colour, "JPEG", quality=95)
    assert read_image(whole[:-2]).digest() == read_image(whole).digest()
    with pytest.raises(QFaceError, match="truncated"):
        read_image(whole[:-60])


@pytest.mark.parametrize(
    ("kind", "body", "spoilt"),
    [(b"tEXt", b"a\0b", 1), (b"zTXt", b"a\0\0" + zlib.compress(bytes(3 << 20)), 0)],
    ids=["a wrong checksum", "3 MB of text"],
)
def test_a_pngs_unsound_metadata_is_skipped(kind, body, spoilt, colour):
    png = encoded(colour, "PNG")
    chunk = len(body).to_bytes(4) + kind + body + (zlib.crc32(kind + body) ^ spoilt).to_bytes(4)
    assert gap(read_image(png[:33] + chunk + png[33:]), colour) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_any_frame_can_be_read_even_after_a_grey_one(kind, colour):
    title = Image.linear_gradient("L").resize(colour.size)
    picture = read_image(
        encoded(title, kind, save_all=True, append_images=[colour.copy()]), frame=1
    )
    assert (picture.frame, picture.frames, gap(picture, colour) < 6) == (1, 2, True)


@pytest.mark.parametrize("kind", ["GIF", "TIFF"])
def test_a_face_after_a_blank_title_is_named_enrolled_and_drawn(kind, orl, scene, qface):
    photo = scene((orl[1, 0], 200, 100, 2))
    passer_by = scene((orl[1, 0], 20, 100, 2), (orl[7, 0], 300, 50, 3))
    blank = Image.new("RGB", photo.size)
    blank.save(name := f"a.{kind.lower()}", save_all=True, append_images=[photo, passer_by])
    done = qface("enroll", "a.qface", name, "--person", "Bo", "--model", "qface")
    assert (done.code, "has 3 frames, and only frame 2 is used" in done.err) == (0, True)
    done = qface("identify", "a.qface", name, "--annotate", "out", "--format", "json")
    assert [(row["person"], row["frame"]) for row in done.json()] == [("Bo", 1)]
    assert gap(read_image("out/a.jpg"), photo) < 10
    with pytest.warns(QFaceWarning, match="only frame 2"):
        assert [face.frame for face in group([name], model="qface")[0]] == [1]
    assert qface("remove", "a.qface", "Bo", "--photo", shutil.copy(name, "copy")).code == 0


def test_a_tiffs_thumbnail_is_read_only_if_it_is_all_that_there_is(colour):
    small = colour.resize((32, 40))
    assert read_image(encoded(small, "TIFF", tiffinfo={254: 1})).size == (40, 32)
    (photo := colour.copy()).encoderinfo = {"tiffinfo": {254: 0}}
    both = encoded(small, "TIFF", tiffinfo={254: 1}, save_all=True, append_images=[photo])
    assert (read_image(both).size, read_image(both).frames) == ((80, 64), 1)
