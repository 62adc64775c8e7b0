import csv

import pytest
from PIL import Image

from benchmarks import manifests
from qface_torch.data.manifests import read_manifest

POSES = ("left_profile", "left_3quarter", "front", "right_3quarter", "right_profile")


def built(tmp_path, name, files):
    """Each manifest's rows, as text, for a download of these files."""
    for file in files:
        (tmp_path / "download" / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 99).save(tmp_path / "download" / file, "png")
    manifests.main([str(tmp_path / "faces"), f"--{name}", str(tmp_path / "download")])
    rows = {}
    for file in (tmp_path / "faces" / name).glob("*.csv"):
        rows[file.stem] = [" ".join(row) for row in csv.reader(file.read_text().splitlines())][1:]
        assert len(read_manifest(file)) == len(rows[file.stem])
    return rows


def test_london_has_every_fifth_person_as_a_stranger(tmp_path, capsys):
    files = [
        f"{expression}_{pose}/{person:03}_{5 * smile + number:02}.jpg"
        for smile, expression in enumerate(("neutral", "smiling"))
        for number, pose in enumerate(POSES, 1)
        for person in (1, 2, 3, 5, 8, 13)
    ]
    rows = built(tmp_path, "london", [*files, "neutral_front/001_03.tem"])
    enrolled = {row.split()[1] for row in rows["expression"] if row.endswith("train")}
    assert enrolled == {"002", "003", "005", "008"}
    assert (len(rows["expression"]), len(rows["neutral"])) == (60, 30)
    assert rows["unseen_view"][:5] == [
        "images/001/neutral_front.jpg 001 0 train",
        "images/001/neutral_left_profile.jpg 001 -90 train",
        "images/001/neutral_right_profile.jpg 001 90 train",
        "images/001/smiling_left_3quarter.jpg 001 -45 test",
        "images/001/smiling_right_3quarter.jpg 001 45 test",
    ]
    assert Image.open(tmp_path / "faces/london/images/001/neutral_front.jpg").size == (256, 256)
    assert "from 1,020 rows" in capsys.readouterr().err


def test_yale_is_grouped_by_the_lights_angle(tmp_path):
    lights = ["A+005E+10", "A+025E+00", "A+035E+40", "A-050E+00", "A-130E+20", "_Ambient"]
    names = [*(f"{light}.pgm" for light in lights), "A+000E+00.pgm.bad"]
    rows = built(tmp_path, "yaleb", [f"CroppedYale/yaleB01/yaleB01_P00{name}" for name in names])
    assert [row.removeprefix("images/B01/") for row in rows["lighting"]] == [
        "A+005E+10.png B01 0 train 1",
        "A+025E+00.png B01 0 test 2",
        "A+035E+40.png B01 0 test 4",
        "A-050E+00.png B01 0 test 3",
        "A-130E+20.png B01 0 test 5",
    ]


def test_pointing_enrols_one_sitting_and_probes_with_the_other(tmp_path):
    poses = ["146+0+0", "147+0+15", "159+15+0", "227-15-90", "214-30-90"]
    files = [*(f"Person08/person08{pose}.jpg" for pose in poses), "Front/personne08146+0+0.jpg"]
    assert built(tmp_path, "pointing04", files)["pose"] == [
        "images/P08/series1_tilt+0_pan+0.jpg P08 0 train",
        "images/P08/series2_tilt-15_pan-90.jpg P08 -90 test",
    ]


def test_lfw_takes_the_listed_people_and_eight_photos_at_most(tmp_path):
    people = {"Once": 1, "Thrice": 3, "Often_Seen": 9}
    (tmp_path / "download").mkdir()
    listing = "".join(f"{name}\t{count}\n" for name, count in people.items())
    (tmp_path / "download/peopleDevTest.txt").write_text(f"3\n{listing}")
    people["Unlisted"] = 2
    files = [f"lfw/{p}/{p}_{n + 1:04}.jpg" for p, count in people.items() for n in range(count)]
    splits = {
        name: [row.split(" ", 1)[1] for row in rows]
        for name, rows in built(tmp_path, "lfw", files).items()
    }
    assert splits["one_each"][:4] == ["0001 train", "0001 test", "0001 test", "0002 train"]
    assert splits["one_each"][4:] == [*["0002 test"] * 7, "0000 test"]
    assert splits["three_each"] == [*["0002 train"] * 3, *["0002 test"] * 5, "0000 test"]


def test_a_folder_of_something_else_gets_one_line(tmp_path, capsys):
    with pytest.raises(SystemExit):
        built(tmp_path, "yaleb", ["cat.jpg"])
    assert "whose files are like CroppedYale/" in capsys.readouterr().err
    assert not (tmp_path / "faces").exists()
