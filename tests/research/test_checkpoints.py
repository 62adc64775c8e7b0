"""``checkpoint=`` and ``weights=`` test what the user meant, or say why not."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from qface_torch import Gallery
from qface_torch.research.evaluation import report
from qface_torch.research.evaluation.scores import read_scores

FOLDER = ("dataset=folder", "dataset.root=people")
TEAM = ("evaluate", "checkpoint=team.qface", "output_dir=r")


@pytest.fixture(autouse=True)
def _no_curves(monkeypatch):
    """Drawing takes most of a small run's time, and is tested elsewhere."""
    monkeypatch.setattr(report, "_show_curves", lambda page, outcomes: {})


@pytest.fixture
def team(folder_of, tmp_path):
    """A gallery of a to d's first two photos, and a folder of a to e's first three."""
    gallery = Gallery("qface")
    gallery.enroll_all(folder_of(list("abcd"), 2, "enrolled"))
    gallery.save(tmp_path / "team.qface")
    return folder_of(list("abcde"))


def probed(folder="r"):
    outcomes = read_scores(Path(folder, "scores.csv"))
    return ["/".join(Path(o.path).parts[-2:]) + "?" * (not o.enrolled) for o in outcomes]


def test_every_photo_that_a_gallery_has_not_enrolled_is_a_probe(qface, team):
    done = qface(*TEAM, *FOLDER)
    strangers = ["e/0.png?", "e/1.png?", "e/2.png?"]
    assert probed() == ["a/2.png", "b/2.png", "c/2.png", "d/2.png", *strangers]
    assert done.err == ""
    for text in (done.out, Path("r/report.html").read_text()):
        assert f"15 photos of 5 people, in {team}" in text
        assert "8 photos of 4 people" in text
        assert "4 from 4 known people, and 3 from 1 stranger" in text
    for file in team.glob("*/[01].png"):
        file.unlink()
    assert qface(*TEAM, *FOLDER).code == 0
    assert len(probed()) == 5  # one photo each is enough


def test_a_gallery_meets_a_manifests_test_rows_or_its_own_degraded_photos(qface, team):
    rows = ["a/0.png,a,train", "a/2.png,a,train", "b/2.png,b,test", "e/0.png,e,test"]
    (team / "m.csv").write_text("\n".join(["path,person,split", *rows]))
    done = qface(*TEAM, "dataset=manifest", "dataset.file=people/m.csv")
    assert probed() == ["b/2.png", "e/0.png?"]
    assert "left out 1 train row " in done.err
    assert qface(*TEAM, *FOLDER, "protocol=degraded", "protocol.probes=60").code == 0
    assert {name[2:] for name in probed()} == {"0.png", "1.png", "0.png?", "1.png?", "2.png?"}


def test_a_name_that_is_spelt_otherwise_is_not_quietly_a_stranger(qface, team):
    (team / "a").rename(team / "A")
    assert "(A) is the same photo as" in qface(*TEAM, *FOLDER).err
    for file in team.glob("A/[01].png"):
        file.unlink()
    assert (
        "'A' is tested as a stranger, though the checkpoint knows 'a'" in qface(*TEAM, *FOLDER).err
    )


def test_a_mistake_shows_the_crops_that_were_compared(qface, team, orl):
    shutil.rmtree(team)
    (team / "a").mkdir(parents=True)
    Image.fromarray(orl[1, 2]).save(team / "a/really_b.png")
    assert qface(*TEAM, *FOLDER, "threshold=-99").code == 0
    page = Path("r/report.html").read_text()
    assert "a was named b" in page
    shown = re.findall(r'alt="([^"]*)" src="data:image/jpeg;base64,([^"]*)', page)
    assert [name for name, _ in shown] == ["probe", *["best match: b"] * 2, *["in truth: a"] * 2]
    pipeline = Gallery.load("team.qface").pipeline
    for (_, data), pixels in zip(shown, [orl[1, 2], *orl[1, :2], *orl[0, :2]], strict=True):
        crop = pipeline.aligner.ready_made(np.dstack([pixels] * 3), pipeline.model.size)
        thumbnail = np.array(Image.open(io.BytesIO(base64.b64decode(data))), float)
        assert np.abs(thumbnail - crop.permute(1, 2, 0).numpy()).mean() < 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "does not say what to test it on"),
        ("dataset.root=people", "does not say what to test it on"),
        ("dataset=folder dataset.root=enrolled", "has enrolled every one of these photos"),
        ("dataset=orl protocol.strangers=1", "cannot change whom a checkpoint has enrolled"),
        ("dataset=orl protocol.train_per_person=1", "cannot change whom a checkpoint has enrolled"),
        ("dataset=orl model=qface_learned", "cannot be changed"),
        ("dataset=orl detector=yunet", "cannot be changed; use weights="),
        ("dataset=orl episodes.steps=5", "for episodes, use weights="),
    ],
)
def test_what_a_checkpoint_cannot_do_gets_one_line(arguments, cause, qface, team):
    done = qface(*TEAM, *arguments.split())
    assert (done.code, done.err.count("\n"), cause in done.err) == (1, 1, True), done.err


def test_a_trained_checkpoint_follows_its_folder_as_it_moves_and_grows(qface, folder_of, orl):
    root = folder_of(list("abcde"), 4)
    assert (
        qface("train", *FOLDER, "model=eigenfaces", "protocol.strangers=1", "output_dir=t").code
        == 0
    )
    again = ("evaluate", "checkpoint=t/model.qface", "output_dir=r")
    assert "grey is True in the .qface file" in qface(*again, "model=colour_pca").err
    Image.fromarray(orl[0, 9]).save(root / "a/new.png")
    for place in ("people", "moved"):
        root = root.rename(root.with_name(place))
        assert qface(*again, "dataset=folder", f"dataset.root={place}").code == 0
        assert {name.rstrip("?") for name in set(probed()) ^ set(probed("t"))} == {"a/new.png"}


def test_weights_say_when_they_fall_back_on_orl_and_name_a_sweeps_folders(qface, team):
    done = qface("evaluate", "-m", "weights=team.qface", "protocol.strangers=39", "output_dir=s")
    assert "ORL is used" in done.err
    assert json.loads(Path("s/0-team/metrics.json").read_text())["model"] == "team"
