"""``qface explain``."""

import html
import re
import shutil

import pytest
from PIL import Image

from qface_torch import Gallery
from qface_torch.models import FldaFfnn
from qface_torch.nn import TanTriggs

pytestmark = pytest.mark.filterwarnings("ignore::qface_torch.QFaceWarning")


def titles(page):
    return [
        html.unescape(title)
        for title in re.findall("<strong>(.*?)</strong>", page.read_text("utf-8"))
    ]


@pytest.fixture
def probe(tmp_path, orl):
    Image.fromarray(orl[0, 7]).save(tmp_path / "probe.png")
    return "probe.png"


@pytest.mark.parametrize(
    ("model", "people", "wanted"),
    [
        ("quaternion_fuzzy", 2, ["Spectrum", "Filter", "Plane: rival, p01", "Memberships"]),
        (
            FldaFfnn(truncation=None, homomorphic=TanTriggs(), network=None),
            1,
            ["TanTriggs: histogram", "Fisher face 1", "The Fuzzy LDA plane", "Fuzzy memberships"],
        ),
    ],
)
def test_the_page_shows_each_step(model, people, wanted, qface, gallery_of, probe, tmp_path):
    gallery_of(range(people), 2, model, detect="never").save("team.qface")
    done = qface("explain", "team.qface", probe)
    (row,) = qface("identify", "team.qface", probe, "--format", "json").json()
    assert done.code == 0 and f"score, {row['score']:.3g}," in done.out
    assert {"Probe", "p00", *wanted} <= set(titles(tmp_path / "why.html"))


@pytest.mark.parametrize("thumbnails", [True, False])
def test_enrolled_faces_come_from_thumbnails_or_photos(
    thumbnails, qface, folder_of, probe, tmp_path
):
    folder = folder_of(["$a<i>$", "bob"], 1)
    (tmp_path / "key").write_text("a long enough key for a test")
    key = tmp_path / "key" if thumbnails else None
    gallery = Gallery("qface", detect="never", thumbnails=thumbnails, key=key)
    gallery.enroll_all(folder)
    gallery.save("team.qface")
    shutil.rmtree(folder / "bob")
    assert qface("explain", "team.qface", probe, *["--key-file", key] * thumbnails).code == 0
    shown = titles(tmp_path / "why.html")
    assert {"$a<i>$", "Among strangers"} <= set(shown) and ("bob" in shown) == thumbnails
    assert "<i>" not in (tmp_path / "why.html").read_text("utf-8")


def test_bad_input_gets_one_line_and_costs_no_file(qface, gallery_of, probe, tmp_path):
    gallery_of(range(2), 1, detect="never").save("team.qface")
    shutil.copy(probe, "photo.html")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for arguments, problem in [
        (["missing.png"], "No such file"),
        (["."], "is a folder"),
        ([probe, "--face", "1"], "has no face 1"),
        ([probe, "--out", "photo.html"], "--overwrite"),
        ([probe, "--out", "team.qface", "--overwrite"], "must end in .html"),
        (["photo.html", "--out", "photo.html", "--overwrite"], "already used"),
    ]:
        done = qface("explain", "team.qface", *arguments)
        assert done.code == 1 and problem in done.err and done.err.count("\n") == 1, done.err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
