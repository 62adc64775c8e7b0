import csv
import importlib.metadata
import io
import os
import subprocess
import sys

import pytest
from PIL import Image

NAMES = ["007", "null", "unknown", "李明", "Doe, Jane", "=1+1", "[red]<b>x", "Zoe\u0308"]


@pytest.fixture
def team(qface, folder_of, orl, tmp_path):
    done = qface("enroll", "team.qface", folder_of(NAMES, photos=5), "--model=qface")
    assert (done.code, "ready-made crops" in done.err) == (0, True)
    for person in (*range(8), 30):
        Image.fromarray(orl[person, 5 if person == 0 else 7]).save(
            tmp_path / f"probe, [{person}].png"
        )
    return "team.qface"


def test_identify_answers_every_file_and_fails_for_the_bad_one(qface, team, tmp_path):
    (tmp_path / "bad.jpg").write_text("x")
    done = qface(
        "identify", team, "probe, [3].png", "bad.jpg", "probe, [30].png", "--format", "json"
    )
    match, error, stranger = done.json()
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert list(match)[:7] == [
        "path",
        "status",
        "person",
        "best_match",
        "score",
        "threshold",
        "box",
    ]
    assert (match["status"], match["person"], match["box"]) == ("match", "李明", [0, 0, 92, 112])
    assert (error["status"], "bad.jpg" in error["error"]) == ("error", True)
    assert (stranger["status"], stranger["person"]) == ("unknown", None)


def test_names_stay_text(qface, team):
    rows = list(
        csv.DictReader(
            io.StringIO(
                qface(
                    "identify", team, "probe, [5].png", "probe, [0].png", "--format=csv", "--top=3"
                ).out
            )
        )
    )
    assert [row["person"] for row in rows] == ["'=1+1", "007"]
    assert rows[0]["runners_up"].count(";") == 1
    assert "[red]<b>x" in qface("identify", team, "probe, [6].png").out
    assert {row["person"] for row in qface("list", team, "--format=json").json()} == {
        *NAMES[:-1],
        "Zoë",
    }
    qface("enroll", team, "probe, [30].png", "--person", "\x1b[2Jx")
    assert "\x1b" not in qface("list", team).out


def test_verify_remove_and_enrolling_twice(qface, team, tmp_path):
    assert [qface("verify", team, name, "probe, [7].png").code for name in ("Zoë", "007")] == [0, 1]
    before = (tmp_path / team).read_bytes()
    assert "Added 0 photos (40 already" in qface("enroll", team, "people").out
    assert (tmp_path / team).read_bytes() == before
    (tmp_path / "people/007/1.png").unlink()
    assert "39 photos" in qface("remove", team, "007", "--photo", "1.png").out
    assert "7 people" in qface("remove", team, "Zoe\u0308").out
    assert (
        qface("identify", team, "probe, [7].png", "--format=json").json()[0]["status"] == "unknown"
    )


def test_verify_exits_2_for_trouble_and_keeps_each_score_beside_its_name(qface, team):
    trouble = [
        (team, "nobody", "people"),
        (team, "007", "missing.png"),
        ("no.qface", "a", "people"),
    ]
    assert [qface("verify", *arguments).code for arguments in trouble] == [2, 2, 2]
    (row,) = qface("verify", team, "007", "probe, [3].png", "--format=json").json()
    assert (row["claimed"], row["best_match"]) == ("007", "李明")
    assert row["score"] < row["threshold"] < row["best_match_score"]
    cells = qface("verify", team, "007", "probe, [3].png").out.split()
    assert float(cells[cells.index("007") + 1]) == round(row["score"], 2)
    assert float(cells[cells.index("李明") + 1]) == round(row["best_match_score"], 2)


def test_standard_input_is_a_photo_and_csv_is_utf_8_on_any_console(team, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "qface_torch", "identify", team, "-", "--format=csv"],
        input=(tmp_path / "probe, [3].png").read_bytes(),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert done.stdout.decode().splitlines()[1].startswith("'-,match,李明,")


def test_the_version_is_the_packages(qface):
    assert qface("--version").out == f"qface {importlib.metadata.version('qface-torch')}\n"


def test_bad_photos_are_named_and_the_good_ones_kept(qface, folder_of):
    root = folder_of(["a", "b"])
    (root / "a/broken.jpg").write_bytes(b"")
    (root / "b/copy.png").write_bytes((root / "a/0.png").read_bytes())
    done = qface("enroll", "g.qface", root)
    assert done.code == 1
    assert all(name in done.err for name in ("broken.jpg", "a/0.png", "b/copy.png"))
    assert qface("list", "g.qface", "--format=json").json() == [
        {"person": "a", "photos": 2},
        {"person": "b", "photos": 3},
    ]


def test_annotations_never_overwrite_a_photo(qface, team, tmp_path, orl):
    Image.fromarray(orl[0, 5]).save(photo := tmp_path / "a.jpg")
    before = photo.read_bytes()
    assert qface("identify", team, photo, "--annotate", tmp_path).code == 0
    red, green, _ = Image.open(tmp_path / "a-2.jpg").getpixel((0, 100))
    assert (photo.read_bytes() == before, green > red + 30) == (True, True)


def test_no_face_is_an_answer_not_an_error(qface, orl, scene, colour, tmp_path):
    scene((orl[0, 0], 200, 100, 2)).save(tmp_path / "a.jpg")
    colour.save(tmp_path / "none.png")
    assert "holds photos" in qface("enroll", "g.qface", "a.jpg", "--person=a").err
    done = qface("identify", "g.qface", "none.png", "--format=json")
    assert (done.code, done.json()[0]["status"]) == (0, "no_face")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("enroll new.qface nowhere", "nowhere: no such folder"),
        ("enroll new.qface people/007/0.png", "--person"),
        ("enroll nowhere/new.qface people", "nowhere: no such folder"),
        ("enroll team.qface people --detect always", "--detect was settled"),
        ("identify missing.qface people", "missing.qface: no such file"),
        ("identify team.qface people --fpir 5", "fpir must be"),
        ("identify team.qface people --top 0", "--top must be"),
        ("remove team.qface nobody", "nobody called"),
        ("identify team.qface", "required"),
        ("identify team.qface people --min-face 0", "min_face must be"),
        ("enroll team.qface people --model gabor", "--model was settled"),
        ("enroll team.qface people --detector yunet", "--detector was settled"),
        ("enroll new.qface people --model best", "no model called 'best'"),
        ("enroll new.qface team.qface", "qface merge"),
        ("enroll new.qface team.qface --person a", "qface merge"),
        ("enroll people team.qface", "the gallery comes first"),
        ("compare people/007/0.png people/007/1.png", "qface same"),
        ("rename team.qface 007 null", "--join"),
        ("merge team.qface team.qface", "--join"),
        ("list team.qface --key-file nowhere", "the key file does not exist"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, qface, team):
    done = qface(*arguments.split())
    assert done.code
    assert (done.out, done.err.count("\n"), cause in done.err) == ("", 1, True)


def test_identifying_imports_nothing_heavy(team, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "qface_torch",
        "identify",
        team,
        "probe, [0].png",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "torch" in imported
    assert not imported & {
        "lightning",
        "hydra",
        "matplotlib",
        "torchvision",
        "scipy",
        "av",
        "fastapi",
    }
