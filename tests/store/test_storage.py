import errno
import os
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.torch
import torch

from qface_torch import Gallery, QFaceError
from qface_torch.research.heads import Head
from qface_torch.store import storage

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def file(gallery_of, tmp_path):
    gallery_of([0, 1]).save(tmp_path / "a.qface")
    return tmp_path / "a.qface"


def test_a_file_of_format_1_still_opens_whole():
    gallery = Gallery.load(FIXTURES / "format-1.qface")
    assert (gallery.people, len(gallery.photos), gallery.kind) == (["Zoë", "李明"], 4, "crops")
    assert [
        gallery.identify(Head(seed, 112).render([0])[0])[0].person for seed in (0, 1)
    ] == gallery.people


def test_only_the_owner_can_read_it_and_a_link_stays_a_link(file, gallery_of):
    (link := file.with_name("link.qface")).symlink_to(file)
    gallery_of([2]).save(link)
    assert (link.is_symlink(), Gallery.load(file).people, file.stat().st_mode & 0o777) == (
        True,
        ["p02"],
        0o600,
    )


def test_damaged_foreign_and_newer_files_are_named_and_never_overwritten(file, gallery_of):
    sound, tensors = file.read_bytes(), {"x": torch.zeros(1)}
    earlier = (FIXTURES / "format-2-qface.qface").read_bytes()

    def after(statement):
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.deserialize(sound)
            db.execute(statement)
            return db.serialize()

    other = gallery_of([2], photos=1)
    for message, data in [
        ("checksum", earlier[:-1] + bytes([earlier[-1] ^ 1])),
        ("damaged", earlier[:-100]),
        ("checksum", sound.replace(b"p01", b"p02")),
        ("damaged", sound[:-5000]),
        ("not a .qface", b"my notes"),
        ("not a .qface", safetensors.torch.save(tensors)),
        ("newer format 4", after("PRAGMA user_version=4")),
        ("not a .qface", after("PRAGMA application_id=0")),
        ("not a gallery's", after("CREATE TRIGGER t INSERT ON face BEGIN DELETE FROM photo; END")),
        ("checksum", after("DELETE FROM face WHERE id = 3")),
        ("checksum", after("UPDATE face SET person = 3 - person")),
    ]:
        file.write_bytes(data)
        for action in (Gallery.load, other.save):
            with pytest.raises(QFaceError, match=message):
                action(file)
        assert file.read_bytes() == data


def test_a_shared_file_keeps_its_owner_and_mode_and_a_protected_one_is_kept(file, gallery_of):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    file.chmod(0o660)
    gallery_of([2, 3]).save(file)
    with Gallery.editing(file) as gallery:
        gallery.remove("p03")
    status = file.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o660)
    file.chmod(0o440)
    with pytest.raises(QFaceError, match="write-protected"):
        gallery_of([3]).save(file)
    with pytest.raises(QFaceError, match="write-protected"), Gallery.editing(file) as gallery:
        gallery.rename("p02", "other")
    assert Gallery.load(file).people == ["p02"]


def test_a_folder_that_cannot_be_synced_does_not_fail_the_save(file, gallery_of, monkeypatch):
    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", files_only)
    gallery_of([2]).save(file)
    assert Gallery.load(file).people == ["p02"]


def test_a_stale_copy_does_not_overwrite_newer_work(file, orl):
    stale = Gallery.load(file)
    with Gallery.editing(file) as gallery:
        gallery.enroll("new", orl[5, 0])
    with pytest.raises(QFaceError, match="changed since"):
        stale.save(file)


def test_loading_never_imports_what_the_file_names(file):
    contents, _ = storage.read(file)
    contents.settings["model"]["features"] = {"_target_": "this.Anything"}
    storage.write(file, contents)
    with pytest.raises(QFaceError, match=r"needs the class this\.Anything"):
        Gallery.load(file)
    assert "this" not in sys.modules
