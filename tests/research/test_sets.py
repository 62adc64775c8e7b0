import hashlib
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from qface_torch import QFaceError, QFaceWarning
from qface_torch.data.folders import read_folder
from qface_torch.data.manifests import read_manifest
from qface_torch.data.orl import read_orl
from qface_torch.research import degradations
from qface_torch.research.mpik import read_mpik, render_standin
from qface_torch.research.protocols import Protocol

CLEAN = 'path,person,view,split\na/0.png,007,30,train\nb/0.png,"Doe, Zoë",0,test\n'


def test_the_bundled_faces_are_the_published_pixels(orl):
    digest = "9af88f3ac6c9119eff5db2695a87f3aa3f5fb3208ad65c1e0c2957aa51870207"
    assert hashlib.sha256(orl.tobytes()).hexdigest() == digest


def test_the_orl_archive_reads_in_the_bundled_order(orl, tmp_path):
    for person, number in np.ndindex(11, 10):
        (tmp_path / f"s{person + 1}").mkdir(exist_ok=True)
        Image.fromarray(orl[person, number]).save(tmp_path / f"s{person + 1}/{number + 1}.pgm")
    archive, bundled = (
        [(s.person, s.read().digest()) for s in x] for x in (read_orl(tmp_path), read_orl()[:110])
    )
    assert archive == bundled


def test_a_folder_as_people_keep_it(folder_of):
    root = folder_of(["Zoe\u0308", "bob"], photos=2)
    for clutter in (
        ".DS_Store",
        "bob/Thumbs.db",
        "bob/._0.png",
        "__MACOSX/bob/0.png",
        ".git/x.png",
        "bob/notes.txt",
        "loose.jpg",
    ):
        (root / clutter).parent.mkdir(exist_ok=True, parents=True)
        (root / clutter).write_text("P1 meeting")
    (root / "empty").mkdir()
    (root / "bob/old").mkdir()
    (root / "bob/1.png").rename(root / "bob/old/subject.happy")
    (root / "bob/old/loop").symlink_to(root)
    (root / "bob/old/friend").symlink_to(root / "Zoe\u0308")
    (root / "bob/again.png").symlink_to(root / "bob/0.png")
    with pytest.warns(QFaceWarning) as caught:
        samples = read_folder(root)
    assert Counter(s.person for s in samples) == {"Zoë": 2, "bob": 2}
    assert sorted(str(w.message).split(":")[0].split("/")[-1] for w in caught) == [
        "empty",
        "loose.jpg",
        "notes.txt",
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Path ; PERSON;View;Split;\na\\0.png;007;+30,0;Train;\n;;;;\n"
        "b/0.png;Doe, Zoe\u0308;-0;TEST;\n",
        "My faces, 2026\n\npath\tperson\tview\tsplit\n a/0.png\t007\t30\ttrain\n\n"
        "b/0.png\tDoe, Zoë\t0\ttest",
    ],
)
def test_a_manifest_as_people_save_it(text, folder_of):
    root = folder_of(["a", "b"])
    (root / "m.csv").write_bytes(text.encode())
    rows = [(s.source, s.person, s.view, s.split) for s in read_manifest(root / "m.csv")]
    assert rows == [
        (root / "a/0.png", "007", "30", "train"),
        (root / "b/0.png", "Doe, Zoë", "0", "test"),
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.replace("person", "name").encode(), "line 1: the header has no 'person'"),
        (CLEAN.replace("b/0", "b/9").encode(), "line 3: no such file"),
        (CLEAN.replace(",30", "").encode(), "line 2: has 3 cells"),
        (CLEAN.replace('"', "").encode(), "line 3: has 5 cells"),
        (CLEAN.replace("test", "val").encode(), "line 3: the split must be"),
        (CLEAN.replace("007", '"007').encode(), "line 2: a quotation mark"),
        (b'path,person,note\na/0.png,a,"x\nb/0.png,b,y\n', "line 2: a quotation mark"),
        (CLEAN.encode("cp1252"), "line 3: is not UTF-8"),
    ],
)
def test_a_bad_manifest_gets_its_line_and_cause(data, message, folder_of):
    (file := folder_of(["a", "b"]) / "m.csv").write_bytes(data)
    with pytest.raises(QFaceError, match=message):
        read_manifest(file)


def test_mpik_reads_a_copy_by_its_pattern(colour, tmp_path):
    for name in ("m01_-30.png", "m01_0.png", "f02_+90.png"):
        colour.save(tmp_path / name)
    assert [(s.person, s.view) for s in read_mpik(tmp_path)] == [
        ("f02", "90"),
        ("m01", "-30"),
        ("m01", "0"),
    ]
    with pytest.raises(QFaceError, match="no photo's path matches"):
        read_mpik(tmp_path, r"(?P<person>x)")


def test_the_standin_is_seeded_and_every_picture_differs():
    first, second = ([s.read().digest() for s in render_standin(3, 48)] for _ in range(2))
    assert first == second
    assert len(set(first)) == 21


def test_holdout_keeps_probes_and_strangers_out_of_the_gallery():
    samples, protocol = read_orl(), Protocol(train_per_person=3, strangers=10)
    enrolled, probes = protocol.split(samples, 1)
    assert Counter(Counter(s.person for s in enrolled).values()) == {3: 30}
    assert sorted(s.name for s in enrolled + probes) == sorted(s.name for s in samples)
    names = [[s.name for s in protocol.split(samples, seed).enrolled] for seed in (1, 1, 2)]
    assert names[0] == names[1] != names[2]


def test_the_degraded_protocol_has_the_papers_mix():
    enrolled, probes = Protocol("degraded", probes=160).split(read_orl(), 0)
    kinds = Counter(s.extras["degradation"] for s in probes)
    assert len(enrolled) == 360
    assert kinds == {"clean": 80} | dict.fromkeys(degradations.NOISES | degradations.SCALES, 10)
    assert probes[2].read().digest() == probes[2].read().digest() != probes[6].read().digest()


def test_noise_has_the_stated_strength():
    grey = np.full((200, 200, 3), 100, np.uint8)
    pepper, poisson, speckle = (
        degradations.degrade(grey, k, (0,))
        for k in ("salt and pepper 0.2", "poisson", "speckle 0.05")
    )
    assert [(pepper == 0).mean(), (pepper == 255).mean()] == pytest.approx([0.1, 0.1], abs=0.005)
    assert [poisson.var(), (speckle / 100).var()] == pytest.approx([100, 0.05], rel=0.03)
