import csv
import io
import os
import stat

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage

from qface_torch import Gallery, QFaceWarning, group
from qface_torch.cli import sheets
from qface_torch.cli.folders import folder_names
from qface_torch.matching import linkage as joining
from qface_torch.matching.calibration import Calibration
from qface_torch.matching.clustering import cluster
from qface_torch.matching.pairs import PairScorer
from qface_torch.models import Embedding

PEOPLE = {1: (0, 2, 5), 5: (3, 4), 20: (0,)}  # ORL's people and their photos


def partition(labels):
    return {frozenset(np.flatnonzero(labels == label)) for label in set(labels)}


def vectors(people, cosine=0.7):
    """Unit vectors of these people, any two of one person at about this cosine."""
    centres = F.normalize(torch.randn(max(people) + 1, 128))[people]
    noise = F.normalize(torch.randn(len(people), 128))
    return F.normalize(cosine**0.5 * centres + (1 - cosine) ** 0.5 * noise)


@pytest.fixture(scope="module")
def by_cosine():
    return PairScorer(Embedding(16, 16), Calibration(0.17, 0.11 / np.log(10)))


@pytest.fixture
def pile(tmp_path, orl):
    """A folder in which several photos share a file name."""
    for person, photos in PEOPLE.items():
        for number in photos:
            (tmp_path / f"pile/day{number}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(orl[person, number]).save(tmp_path / f"pile/day{number}/{person}.png")
    return tmp_path / "pile"


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_joining_agrees_with_scipys_average_linkage(monkeypatch):
    monkeypatch.setattr(joining, "LENGTH_POWER", 0)
    monkeypatch.setattr(joining, "STEPS", 500)  # so that it joins one pair at a time
    monkeypatch.setattr(joining, "PRODUCTS_AT_ONCE", 5000)
    points = vectors(np.random.default_rng(0).integers(0, 80, 300), cosine=0.6)
    crowdings = 0.5 * torch.rand(300)
    links = joining.VectorLinks(points, crowdings, torch.zeros(300))
    found = joining.agglomerate(links, 300, 0.9, 0.45)
    distances = (1 - points @ points.T + crowdings.outer(crowdings))[np.triu_indices(300, 1)]
    expected = fcluster(linkage(distances, "average"), 0.55, "distance")
    assert partition(found) == partition(expected)


def test_one_person_of_many_faces_stays_whole_among_strangers(by_cosine):
    people = np.r_[np.zeros(1500, int), np.arange(1, 200), np.arange(1, 50)]
    found = cluster(by_cosine, vectors(people), np.arange(len(people)), 2.7)
    assert partition(found) == partition(people)


def test_two_faces_of_one_photo_are_two_people_unless_plainly_alike(by_cosine):
    first, second = vectors([0, 0], cosine=0.68)
    siblings = torch.stack([first, first, first, second, second])
    siblings = F.normalize(siblings + 0.045 * torch.randn(5, 128))
    assert len(partition(cluster(by_cosine, siblings, np.arange(5), 2.7))) == 1
    together = cluster(by_cosine, siblings, np.array([0, 1, 2, 0, 1]), 2.7)
    assert partition(together) == {frozenset({0, 1, 2}), frozenset({3, 4})}
    collage = cluster(by_cosine, vectors([0] * 4, cosine=0.9), np.zeros(4, int), 2.7)
    assert len(partition(collage)) == 1


def test_a_pile_is_sorted_with_the_largest_group_first(pile):
    (pile / "broken.jpg").write_bytes(b"\xff\xd8\xff nothing more")
    with pytest.warns(QFaceWarning, match="broken.jpg"):
        groups = group(pile, model="qface")
    assert [(g.person, [os.path.basename(face.path) for face in g]) for g in groups] == [
        ("group-001", ["1.png"] * 3),
        ("group-002", ["5.png"] * 2),
        ("group-003", ["20.png"]),
    ]


def test_known_people_are_named_and_no_number_is_a_known_name(pile, orl):
    gallery = Gallery("qface")
    gallery.enroll("group-001", orl[5, [0, 5, 6, 8, 9]])
    assert [(g.person, g.known, len(g)) for g in group(pile, gallery)] == [
        ("group-001", True, 2),
        ("group-002", False, 3),
        ("group-003", False, 1),
    ]


def test_every_face_of_a_group_picture_can_be_named_and_enrolled(
    weights, qface, tmp_path, orl, scene
):
    (tmp_path / "pile").mkdir()
    for day in range(2):
        places = np.roll([20, 230, 440], day)
        faces = [(orl[person, day], int(x), 120, 1.8) for person, x in enumerate(places)]
        scene(*faces).save(tmp_path / f"pile/{day}.png")
    rows = list(csv.DictReader(io.StringIO(qface("group", "pile", "--format", "csv").out)))
    assert [row["person"][-1] for row in rows] == list("112233")
    leftmost = min((r for r in rows if r["path"].endswith("0.png")), key=lambda r: len(r["box"]))
    text = "".join(f"{r['path']};{r['person']};{r['box']}\r\n" for r in rows)
    (tmp_path / "elsewhere").mkdir()
    saved = tmp_path / "elsewhere/named.csv"
    saved.write_text("path;person;box\r\n" + text.replace(leftmost["person"], "Zoë"), "utf-8-sig")
    enrolled = qface("enroll", "team.qface", saved)
    assert enrolled.code == 0 and "skipped 2 of its groups" in enrolled.err
    gallery = Gallery.load(tmp_path / "team.qface")
    assert (gallery.people, len(gallery.photos)) == (["Zoë"], 2)
    assert [gallery.identify(orl[person, 6])[0].person for person in (0, 1)] == ["Zoë", None]


def test_numbers_are_enrolled_only_where_nobody_has_a_name(qface, pile, tmp_path):
    listed = qface("group", "pile", "--model", "qface", "--format", "csv").out
    assert listed.startswith("path,person,box\n")
    (pile / "as-it-was.csv").write_text(listed)
    (pile / "named.csv").write_text(listed.replace("group-002", "Ada"))
    assert "no names were typed" in qface("enroll", "a.qface", pile / "as-it-was.csv").err
    qface("enroll", "b.qface", pile / "named.csv")
    assert len(Gallery.load(tmp_path / "a.qface").people) == 3
    assert Gallery.load(tmp_path / "b.qface").people == ["Ada"]


@pytest.mark.parametrize("link", [[], ["--link"]])
def test_folders_lose_and_repeat_nothing(qface, pile, link):
    before = contents(pile)
    arguments = ("group", "pile", "--model", "qface", "--into", "pile/sorted", *link)
    assert qface(*arguments).code == 0
    made = contents(pile / "sorted")
    assert sorted(made.values()) == sorted(before.values())
    assert {"group-001/1.png", "group-001/1-3.png", "group-002/5-2.png"} < set(made)
    assert (pile / "sorted/group-001/1.png").is_symlink() == bool(link)
    assert stat.S_IMODE((pile / "sorted").stat().st_mode) == 0o700
    assert len(qface(*arguments, "--format", "json").json()) == len(before)
    assert contents(pile) == before | {f"sorted/{name}": data for name, data in made.items()}


@pytest.mark.parametrize("whole", [True, False])
def test_sorting_into_the_pile_itself_takes_every_photo_and_no_copy(qface, pile, whole):
    before = contents(pile)
    (pile / "day3").rename(card := pile.with_name("card"))
    inputs = [card, *([pile] if whole else sorted(pile.iterdir()))]
    arguments = ("group", *inputs, "--model", "qface", "--into", "pile", "--format", "json")
    first, after = qface(*arguments).json(), contents(pile)
    copies = [data for name, data in after.items() if name.startswith("group-")]
    assert sorted(copies) == sorted(before.values())
    assert (qface(*arguments).json(), contents(pile)) == (first, after)


def test_a_full_disk_leaves_no_cut_off_copy(qface, pile, tmp_path, full_disk):
    arguments = ("group", "pile", "--model", "qface", "--into", "out")
    with full_disk(1000):
        assert qface(*arguments).code == 1
    assert not contents(tmp_path / "out") and qface(*arguments).code == 0
    assert sorted(contents(tmp_path / "out").values()) == sorted(contents(pile).values())


def test_small_groups_can_go_without_a_folder(qface, pile, tmp_path):
    done = qface("group", "pile", "--model=qface", "--into=out", "--min-size=2", "--format=json")
    assert sorted(os.listdir(tmp_path / "out")) == ["group-001", "group-002"]
    assert len(done.json()) == 6 and "leaves out 1 group" in done.err


@pytest.mark.parametrize("name", ["a\nb", "a\\b", "caf\udce9", "a\u202eb"])
def test_an_odd_file_name_survives_the_csv(qface, pile, tmp_path, name):
    (pile / "day0/1.png").rename(pile / "day0" / f"{name}.png")
    (tmp_path / "g.csv").write_text(qface("group", "pile", "--model=qface", "--format=csv").out)
    assert "Added 6 photos" in qface("enroll", "g.qface", "g.csv", "--model=qface").out


def test_a_sheet_within_the_pile_is_not_grouped_but_its_namesake_is(qface, pile):
    arguments = ("group", "pile", "--model", "qface", "--sheet", "pile/day0/1.png")
    first = qface(*arguments, "--format", "json").json()
    assert (pile / "day0/1-2.png").exists() and any("day0/1.png" in row["path"] for row in first)
    assert qface(*arguments, "--format", "json").json() == first


def test_another_piles_numbers_do_not_mix_with_these(qface, pile, tmp_path):
    for part in "pile/day3", "pile/day2":
        qface("group", part, "--model", "qface", "--into", "out")
    assert sorted(contents(tmp_path / "out")) == ["group-001-2/1.png", "group-001/5.png"]


@pytest.mark.parametrize("name", ["..", ".", "/etc", "a\\b", "C:", "con.txt", "王" * 300, "a\0b"])
def test_any_name_makes_one_folder_inside(tmp_path, name):
    (safe,) = folder_names([name])
    (tmp_path / safe).mkdir()
    assert os.listdir(tmp_path) == [safe] and not safe.startswith(".")


def test_the_sheet_shows_each_face_and_replaces_nothing(qface, pile, tmp_path, orl, monkeypatch):
    monkeypatch.setattr(sheets, "ROWS", 2)
    (tmp_path / "sheet.png").write_text("mine")
    assert "sheet-3.png" in qface("group", "pile", "--model", "qface", "--sheet", "sheet.png").err
    assert (tmp_path / "sheet.png").read_text() == "mine"
    assert stat.S_IMODE((tmp_path / "sheet-2.png").stat().st_mode) == 0o600
    page = np.array(Image.open(tmp_path / "sheet-3.png"))
    tile = page[sheets.HEADING :, sheets.GAP + 10 :][:112, :92]
    assert np.array_equal(tile, np.array(Image.fromarray(orl[20, 0]).convert("RGB")))


@pytest.mark.parametrize(
    "arguments, reason",
    [
        (["--link"], "needs --into"),
        (["--sheet", "a.pdf"], ".jpg or a .png"),
        (["--into", "pile/day0/1.png"], "not a folder"),
        (["--gallery", "gone.qface"], "gone.qface"),
    ],
)
def test_bad_options_are_refused_before_the_work(qface, pile, arguments, reason):
    refused = qface("group", "pile", *arguments)
    assert (refused.code, refused.out, refused.err.count("\n")) == (1, "", 1)
    assert reason in refused.err


def test_a_pile_with_no_face_has_no_groups(qface, tmp_path):
    Image.linear_gradient("L").resize((320, 200)).save(tmp_path / "wall.png")
    found = qface("group", "wall.png", "--model", "qface", "--format", "json")
    assert (found.code, found.json()) == (0, []) and "No face was found in 1 photo" in found.err
