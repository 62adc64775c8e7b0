"""Manifests that began as our own CSV output, and had names typed into them."""

import pytest

from qface_torch import QFaceError, QFaceWarning
from qface_torch.basics.text import write_csv
from qface_torch.data.manifests import read_manifest

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def manifest(tmp_path):
    def write(*rows, columns=("path", "person", "box")):
        with (file := tmp_path / "m.csv").open("w", encoding="utf-8", newline="") as stream:
            write_csv(stream, columns, [dict(zip(columns, row, strict=True)) for row in rows])
        for path, *_ in rows:
            (tmp_path / path).touch()
        return file

    return write


def test_a_table_of_faces_with_some_named_is_a_manifest(manifest):
    file = manifest(
        ("-a.jpg", "@ann", "10 20 30 40"),
        ("-a.jpg", "", "50 20 30 40"),
        ("b.jpg", "'t Hooft", "-3 0 30 40"),
        ("=c.jpg", "=1+1", ""),
        ("d.jpg", " ", "1 2 3 4"),
    )
    with pytest.warns(QFaceWarning, match="skipped 2 of 5 rows") as caught:
        samples = read_manifest(file)
    assert len(caught) == 1
    assert [(s.source.name, s.person, s.box, s.extras) for s in samples] == [
        ("-a.jpg", "@ann", (10, 20, 30, 40), {}),
        ("b.jpg", "'t Hooft", (-3, 0, 30, 40), {}),
        ("=c.jpg", "=1+1", None, {}),
    ]


def test_an_empty_person_is_an_error_without_boxes_or_in_every_row(manifest):
    with pytest.raises(QFaceError, match="line 3: the person is empty"):
        read_manifest(manifest(("a.jpg", "ann"), ("b.jpg", ""), columns=("path", "person")))
    with pytest.raises(QFaceError, match="no row names a person"):
        read_manifest(manifest(("a.jpg", "", "1 2 3 4")))


@pytest.mark.parametrize("box", ["1 2 3", "1 2 3 4 5", "0.1 0.2 0.5 0.5", "1 2 0 4", "1 2 -3 4"])
def test_a_bad_box_gets_its_line(box, manifest):
    with pytest.raises(QFaceError, match=f"line 2: the box .*{box}"):
        read_manifest(manifest(("a.jpg", "ann", box)))


@pytest.mark.parametrize("other", ["Ann\u00a0O'Neil", "Ann  O'Neil", "Ann O’Neil", "ann o'neil"])
def test_two_spellings_of_a_name_are_pointed_out(other, manifest):
    file = manifest(("a.jpg", "Ann O'Neil", ""), ("b.jpg", other, ""), ("c.jpg", "Anne", ""))
    with pytest.warns(QFaceWarning, match="are taken as two people") as caught:
        assert len({sample.person for sample in read_manifest(file)}) == 3
    assert len(caught) == 1


def test_a_control_character_in_a_name_is_refused(manifest):
    (file := manifest(("a.jpg", "ann", ""))).write_text("path,person\na.jpg,ann\tlee\n")
    with pytest.raises(QFaceError, match=r"line 2: .*control character"):
        read_manifest(file)
