"""Format 3 under damage, kills, full disks and many writers. Templates are made up, for speed."""

import os
import pickle
import random
import signal
import sqlite3
import threading
import time
import warnings
from contextlib import closing

import pytest
import torch

from qface_torch import Gallery, QFaceError, QFaceWarning
from qface_torch.basics import files
from qface_torch.models import Embedding
from qface_torch.store import database
from qface_torch.store.faces import FaceRecord, NewFace
from qface_torch.store.storage import rekey

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


def enrol(gallery, person, photos=2):
    """Every byte that is recorded of ``person`` is random, and rows are of many sizes."""
    draw = random.Random(person)
    faces = [
        NewFace(
            FaceRecord(person, draw.randbytes(draw.randint(8, 90)).hex(), draw.randbytes(12).hex()),
            draw.randbytes(draw.randint(16, 900)),
        )
        for _ in range(photos)
    ]
    templates = torch.tensor([[draw.random() for _ in range(8)] for _ in faces])
    gallery.enroll_templates(faces, templates)
    traces = [person.encode(), *(row.numpy().tobytes() for row in templates)]
    for face in faces:
        traces += face.thumbnail[:16], face.record.name[-16:].encode(), face.record.digest.encode()
    return traces


def said(gallery):
    """All that a gallery says."""
    shown = gallery._keeper.thumbnails(gallery.records, gallery.records.face["id"])
    return list(gallery.photos), gallery.records.templates.tolist(), shown, gallery.threshold


def beside(file):
    return {path.name for path in file.parent.iterdir() if path.stat().st_size} - {file.name}


@pytest.fixture
def file(tmp_path):
    gallery = Gallery(Embedding(16, 16), calibrate=False)
    gallery.threshold = 0.5
    for number in range(20):
        enrol(gallery, f"person {number:02}")
    gallery.save(tmp_path / "a.qface")
    return tmp_path / "a.qface"


def forked(job):
    """The id of a process that does ``job``. It is a fork, since starting Python takes seconds."""
    if child := os.fork():
        return child
    try:
        torch.set_num_threads(1)
        warnings.simplefilter("ignore")
        job()
        os._exit(0)
    finally:
        os._exit(1)


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_sqlite_itself_reads_the_records_and_the_changes(file):
    with Gallery.editing(file) as gallery:
        gallery.rename("person 00", "Zoë")
        gallery.rename("person 01", "Zoë", join=True)
        gallery.remove("person 02")
    with closing(sqlite3.connect(file)) as db:
        query = "SELECT face.id FROM face JOIN person ON person = person.id WHERE name = 'Zoë'"
        assert sorted(db.execute(query)) == [(1,), (2,), (3,), (4,)]
        changes = db.execute("SELECT kind, person, earlier, faces FROM change WHERE id > 20")
        assert list(changes) == [
            ("rename", 1, 0, "[]"),
            ("join", 1, 2, "[3, 4]"),
            ("remove", 3, 0, "[5, 6]"),
        ]


def test_a_face_never_gets_the_id_of_one_that_was_removed(file):
    with Gallery.editing(file) as gallery:
        gallery.remove("person 19")
    with Gallery.editing(file) as gallery:
        enrol(gallery, "new", 1)
    assert [face.id for face in Gallery.load(file).photos[-2:]] == [38, 41]


def test_a_change_writes_a_few_pages_and_not_the_file(file):
    gallery = Gallery.load(file)
    enrol(gallery, "crowd", 3000)
    gallery.save(file)
    inode = file.stat().st_ino
    for change in (
        lambda: enrol(gallery, "new"),
        lambda: gallery.rename("person 03", "a much longer name"),
        lambda: gallery.remove("person 04"),
    ):
        before = file.read_bytes()
        change()
        gallery.save(file)
        after, pages = file.read_bytes(), range(0, len(before), 4096)
        assert sum(before[n : n + 4096] != after[n : n + 4096] for n in pages) < len(pages) / 20
    assert (file.stat().st_ino, beside(file)) == (inode, set())
    assert said(Gallery.load(file)) == said(gallery)


def test_after_any_changes_it_says_what_the_gallery_does_and_nothing_of_the_removed(file):
    gallery, draw, traces, gone = Gallery.load(file), random.Random(0), {}, []
    for step in range(150):
        name = f"<{draw.randbytes(draw.randint(6, 60)).hex()}>"
        action = draw.choice("aaarrnj") if len(traces) > 2 else "a"
        old, other = draw.sample(sorted(traces), 2) if action != "a" else ("", "")
        if action == "a":
            traces[name] = enrol(gallery, name, draw.randint(1, 9))
        elif action == "r":
            gallery.remove(old)
            gone += traces.pop(old)
        else:
            name = other if action == "j" else name
            gallery.rename(old, name, join=True)
            traces[name] = [*traces.get(name, [name.encode()]), *traces.pop(old)]
        if draw.random() < 0.6:
            gallery.save(file)
            if step % 5 == 0:
                before, gallery = gallery, Gallery.load(file)
                assert said(gallery) == said(before)
    gallery.save(file)
    data = file.read_bytes()
    assert len(gone) > 500 and not any(trace in data for trace in gone)
    assert all(name.encode() in data for name in traces)


def test_a_file_does_not_grow_for_ever(file):
    gallery, size = Gallery.load(file), file.stat().st_size
    for number in range(30):
        enrol(gallery, f"visitor {number}", 20)
        gallery.save(file)
        gallery.remove(f"visitor {number}")
        gallery.save(file)
    assert file.stat().st_size < 2 * size


@pytest.mark.parametrize("read_whole", [10_000, 0])
def test_a_cut_or_a_flipped_bit_is_refused_or_changes_nothing(read_whole, file, monkeypatch):
    monkeypatch.setattr(database, "READ_WHOLE", read_whole)
    with Gallery.editing(file) as gallery:
        gallery.remove("person 07")
    sound, expected, draw = file.read_bytes(), said(gallery), random.Random(0)
    count = int(os.environ.get("QFACE_DAMAGES", 400))
    used = [place for place, byte in enumerate(sound) if byte]
    places = [
        *range(100),
        *draw.choices(used, k=count),
        *draw.choices(range(len(sound)), k=count // 4),
    ]
    damaged = (
        sound[:n] + bytes([sound[n] ^ 1 << draw.randrange(8)]) + sound[n + 1 :] for n in places
    )
    cuts = (
        sound[:n] for n in [0, 99, len(sound) - 1, *draw.choices(range(len(sound)), k=count // 8)]
    )
    refused = 0
    for data in (*cuts, *damaged):
        file.write_bytes(data)
        try:
            assert said(Gallery.load(file)) == expected
        except QFaceError as error:
            assert error.code in ("damaged", "newer_format") and file.name in str(error)
            refused += 1
        assert not beside(file)
    assert refused > count / 2


def test_damage_after_loading_is_not_given_a_new_checksum(file):
    gallery, status = Gallery.load(file), file.stat()
    file.write_bytes(file.read_bytes().replace(b"person 05", b"person 50"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    gallery.rename("person 06", "other")
    with pytest.raises(QFaceError, match="damaged"):
        gallery.save(file)


def test_a_change_is_noticed_though_the_files_time_and_size_are_not_new(file):
    stale, status = Gallery.load(file), file.stat()
    with Gallery.editing(file) as gallery:
        gallery.remove("person 00")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert file.stat().st_size == status.st_size and not stale.is_as_in(file)


def test_a_large_gallery_finds_its_thumbnails_in_its_files(file, monkeypatch):
    expected = said(Gallery.load(file))
    monkeypatch.setattr(database, "READ_WHOLE", 0)
    gallery = Gallery.load(file)
    assert not len(gallery.records.thumbnail) and gallery.thumbnail(3) == expected[2][2]
    gallery.save(second := file.with_name("b.qface"))
    file.unlink()
    gallery.remove("person 00")
    gallery.save(second)
    assert expected[2][0] not in second.read_bytes()
    gallery.save(third := file.with_name("c.qface"))
    assert said(Gallery.load(third))[2] == expected[2][2:]

    gallery, strangers = Gallery.load(third), Gallery(Embedding(16, 16))
    for number in range(4):
        enrol(strangers, f"stranger {number}")
    strangers.save(third)
    assert gallery.thumbnail(3) is None


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("room", [0.01, 0.5, 1.2])
def test_a_full_disk_leaves_the_old_gallery(whole, room, file, full_disk):
    gallery = Gallery.load(file)
    before = said(gallery)
    enrol(gallery, "crowd", 200)
    if whole:
        gallery._keeper.receipts.clear()
    with full_disk(int(room * file.stat().st_size)), pytest.raises(QFaceError) as caught:
        gallery.save(file)
    assert caught.value.code == "not_saved"
    assert said(Gallery.load(file)) == before and not beside(file)
    gallery.save(file)
    assert said(Gallery.load(file)) == said(gallery)


@pytest.mark.parametrize("then", ["remove", "replace", "delete"])
@pytest.mark.parametrize("whole", [False, True])
def test_a_killed_save_changes_nothing_and_the_next_clears_what_it_left(whole, then, file):
    gallery = Gallery.load(file)
    expected = said(gallery)

    def killed():
        enrol(gallery, "crowd", 4000)  # more than SQLite's cache holds, so some reaches the file
        if whole:
            gallery._keeper.receipts.clear()
        database._commit = lambda *_: os._exit(9)
        gallery.save(file)

    assert status_of(forked(killed)) == 9 and beside(file)
    if then == "remove":
        with Gallery.editing(file) as gallery:
            assert said(gallery) == expected
            gallery.remove("person 00")
    else:
        gallery._keeper.receipts.clear()
        gallery.remove("person 00")
        if then == "delete":
            file.unlink()
        gallery.save(file)
    assert not beside(file) and b"person 00" not in file.read_bytes()
    assert said(Gallery.load(file)) == said(gallery)


def test_a_kill_at_any_moment_loses_no_acknowledged_change(file):
    for turn in range(8):
        reading, writing = os.pipe()

        def save_for_ever(turn=turn, writing=writing):
            gallery = Gallery.load(file)
            for number in range(1000):
                enrol(gallery, f"{turn} {number}")
                gallery.save(file)
                os.write(writing, b".")

        child = forked(save_for_ever)
        os.close(writing)
        with open(reading, "rb") as acknowledgements:
            count = len(acknowledgements.read(1))
            time.sleep(0.003 * turn)
            os.kill(child, signal.SIGKILL)
            assert status_of(child) == -signal.SIGKILL
            count += len(acknowledgements.read())
        assert {f"{turn} {number}" for number in range(count)} <= set(Gallery.load(file).people)


def test_eight_writers_lose_nothing_and_a_reader_never_fails(file):
    def write(writer):
        for number in range(3):
            with Gallery.editing(file) as gallery:
                enrol(gallery, f"writer {writer} {number}")

    children = [forked(lambda writer=writer: write(writer)) for writer in range(8)]
    counts = [len(Gallery.load(file).people) for _ in range(20)]
    assert list(map(status_of, children)) == [0] * 8
    assert counts == sorted(counts) and len(Gallery.load(file).people) == 20 + 24


def test_waiting_for_another_writer_says_so(file, monkeypatch):
    monkeypatch.setattr(files, "BRIEF_WAIT", 0.01)
    holding, told = threading.Event(), threading.Event()

    def hold():
        with files.locked(file):
            holding.set()
            told.wait(30)

    threading.Thread(target=hold).start()
    holding.wait(30)
    lines = []
    with warnings.catch_warnings(action="always", category=QFaceWarning):
        warnings.showwarning = lambda message, *_: (lines.append(str(message)), told.set())
        Gallery.load(file).save(file)
    assert lines == [f"{file}: waiting for another writer to finish"]


def test_a_large_gallery_that_becomes_small_still_opens(file, monkeypatch):
    gallery = Gallery.load(file)
    monkeypatch.setattr(database, "READ_WHOLE", len(gallery.photos) - 1)
    with Gallery.editing(file) as large:
        large.remove("person 00")
    assert said(Gallery.load(file))[2] == said(gallery)[2][2:]


def test_a_damaged_thumbnail_does_not_stop_a_removal(file, monkeypatch):
    jpeg = Gallery.load(file).thumbnail(3)
    file.write_bytes(file.read_bytes().replace(jpeg[:16], bytes(16)))
    monkeypatch.setattr(database, "READ_WHOLE", 0)
    with pytest.warns(QFaceWarning, match="no longer has"), Gallery.editing(file) as gallery:
        gallery.remove("person 00")
    assert Gallery.load(file).people == gallery.people


def test_a_hard_linked_backup_keeps_what_it_had(file):
    os.link(file, backup := file.with_name("backup.qface"))
    with Gallery.editing(file) as gallery:
        gallery.remove("person 00")
    assert "person 00" in Gallery.load(backup).people


def test_a_pickled_gallery_does_not_undo_a_later_change(file):
    twin = pickle.loads(pickle.dumps(Gallery.load(file)))
    with Gallery.editing(file) as gallery:
        gallery.remove("person 00")
    with pytest.raises(QFaceError, match="has changed"):
        twin.save(file)


def test_a_mistyped_key_neither_reseals_a_file_nor_sticks(file):
    rekey(file, None, "right")
    gallery = Gallery.load(file, key="right")
    twin = pickle.loads(pickle.dumps(gallery))
    for one in gallery, twin:
        with pytest.raises(QFaceError, check=lambda error: error.code == "wrong_key"):
            one.save(file, key="typo")
    twin.save(file, key="right")
    assert Gallery.load(file, key="right").people == gallery.people


def test_waiting_for_an_outside_reader_says_so(file, monkeypatch):
    monkeypatch.setattr(files, "BRIEF_WAIT", 0.01)
    gallery, lines = Gallery.load(file), []
    gallery.remove("person 00")
    with closing(sqlite3.connect(file)) as outsider, warnings.catch_warnings(action="always"):
        cursor = outsider.execute("SELECT name FROM person")
        warnings.showwarning = lambda message, *_: (lines.append(str(message)), cursor.close())
        gallery.save(file)
    assert lines == [f"{file}: waiting for another program to let go of it"]
    assert "person 00" not in Gallery.load(file).people
