import csv
import io
import signal
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ImageColor

from qface_torch.cli import options
from qface_torch.data.drawing import NAMED, UNNAMED
from qface_torch.video.tracking import Tracker

OUTPUTS = ("--annotate", "out.mp4", "--attendance", "who.csv", "--format", "json")


@pytest.fixture
def watch(qface, team, shot, film, tmp_path, monkeypatch):
    """``qface watch`` on Ada, a stranger and Zoë, for a second each."""
    frames = [shot((who, 0, 100 + n)) for who in ("Ada", 30, "Zoë") for n in range(10)]
    film(tmp_path / "door.mkv", frames)
    (tmp_path / "team.qface").write_text("stands for the gallery, which has a test's detector")
    monkeypatch.setattr(options, "load_gallery", lambda _: team)
    return lambda *more: qface("watch", "team.qface", "door.mkv", *more)


def sheet():
    return {row.pop("person"): [*row.values()] for row in csv.DictReader(lines("who.csv"))}


def lines(file):
    return Path(file).read_text("utf-8").splitlines()


def pictures(file):
    with av.open(file) as container:
        return [(p.time, p.to_ndarray(format="rgb24")) for p in container.decode(video=0)]


def has_colour(pixels, colour):
    return (np.abs(pixels.astype(int) - ImageColor.getrgb(colour)).max(2) < 20).sum() > 100


def test_the_answers_the_sheet_and_the_annotated_copy_agree(watch):
    run = watch(*OUTPUTS)
    assert (run.code, run.err) == (0, "")
    assert [(r["person"], r["status"], r["start"], r["end"], r["frames"]) for r in run.json()] == [
        ("Ada", "match", 0, 0.9, 10),
        (None, "unknown", 1.1, 1.9, 9),
        ("Zoë", "match", 2, 2.9, 10),
    ]
    assert sheet()["Zoë"] == ["present", "2.0", "2.9", "1"]
    assert sheet()["Bo"] == ["absent", "", "", "0"] and len(sheet()) == 5
    copy = pictures("out.mp4")
    assert [time for time, _ in copy] == pytest.approx([n / 10 for n in range(30)])
    assert [has_colour(p, NAMED) for _, p in copy] == [True] * 10 + [False] * 10 + [True] * 10
    assert has_colour(copy[15][1], UNNAMED)


def test_a_table_and_csv(watch):
    assert "Zoë" in watch().out
    rows = csv.DictReader(io.StringIO(watch("--format", "csv").out))
    assert [row["person"] for row in rows] == ["Ada", "", "Zoë"]


def test_ctrl_c_leaves_whole_outputs(watch, monkeypatch):
    see = Tracker.see

    def interrupted(tracker, frame):
        if round(frame.time, 1) == 0.6:
            signal.raise_signal(signal.SIGINT)
        return see(tracker, frame)

    monkeypatch.setattr(Tracker, "see", interrupted)
    run = watch(*OUTPUTS)
    assert run.code == 130
    assert [(row["person"], row["end"]) for row in run.json()] == [("Ada", 0.6)]
    assert len(pictures("out.mp4")) == 7
    assert (sheet()["Ada"][0], sheet()["Zoë"][0]) == ("present", "absent")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_cut_off_file_leaves_whole_outputs_and_one_line(watch):
    whole = Path("door.mkv").read_bytes()
    Path("door.mkv").write_bytes(whole[: len(whole) // 2])
    run = watch(*OUTPUTS)
    assert run.code == 1 and run.err.count("\n") == 1 and "is cut off" in run.err
    assert run.json()[0]["person"] == "Ada"
    assert len(pictures("out.mp4")) >= 10 and sheet()["Ada"][0] == "present"


@pytest.mark.parametrize(
    "given",
    [
        ("--annotate", "door.mkv", "--overwrite"),
        ("--annotate", "link.mkv", "--overwrite"),
        ("--attendance", "team.qface", "--overwrite"),
        ("--annotate", "new.mp4", "--attendance", "new.mp4"),
        ("--attendance", "mine.csv"),
        ("--attendance", "nowhere/who.csv"),
        ("--annotate", "new.gif"),
    ],
)
def test_no_output_costs_the_user_a_file(watch, tmp_path, given):
    Path("mine.csv").write_text("mine")
    Path("link.mkv").hardlink_to("door.mkv")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    run = watch(*given)
    assert (run.code, run.out, run.err.count("\n")) == (1, "", 1)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_overwrite_replaces_an_earlier_output(watch):
    Path("who.csv").write_text("old")
    assert watch("--attendance", "who.csv", "--overwrite").code == 0
    assert sheet()["Ada"][0] == "present"


def test_a_stream_in_the_gallerys_place_is_not_echoed(qface):
    run = qface("watch", "rtsp://admin:s3cret@127.0.0.1/live", "team.qface")
    assert run.code == 1 and "s3cret" not in run.err
