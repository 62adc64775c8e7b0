import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch

from qface_torch import Gallery, QFaceError
from qface_torch.research.heads import Head
from qface_torch.store import storage


@pytest.fixture
def file(gallery_of, tmp_path):
    gallery_of([0, 1]).save(tmp_path / "a.qface")
    return tmp_path / "a.qface"


def test_a_file_of_format_1_still_opens_whole():
    gallery = Gallery.load(Path(__file__).with_name("fixtures") / "format-1.qface")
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
    for message, data in [
        ("checksum", sound[:-1] + bytes([sound[-1] ^ 1])),
        ("checksum", sound.replace(b"p01", b"p02")),
        ("damaged", sound[:-100]),
        ("not a .qface", b"my notes"),
        ("not a .qface", safetensors.torch.save(tensors)),
        ("newer format 3", safetensors.torch.save(tensors, {"qface_format": "3"})),
    ]:
        file.write_bytes(data)
        for action in (Gallery.load, gallery_of([2]).save):
            with pytest.raises(QFaceError, match=message):
                action(file)
        assert file.read_bytes() == data


def test_a_full_disk_leaves_the_old_gallery(file, gallery_of, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(QFaceError, match="No space left"):
        gallery_of([2]).save(file)
    assert Gallery.load(file).people == ["p00", "p01"]
    assert not list(file.parent.glob("*.partial"))


def test_a_kill_during_a_save_leaves_the_old_gallery_and_no_lock(file, gallery_of):
    script = "import os, qface_torch.cli as c; os.fsync = lambda _: os._exit(9); c.main()"
    assert subprocess.run([sys.executable, "-c", script, "remove", file, "p00"]).returncode == 9
    assert Gallery.load(file).people == ["p00", "p01"]
    gallery_of([2]).save(file)
    assert not list(file.parent.glob("*.partial"))


def test_another_process_waits_for_the_lock_and_keeps_our_work(file, folder_of, orl):
    script = (
        "import sys, qface_torch.cli as c, qface_torch.store.storage as s; lock = s.locked;"
        "s.locked = lambda path: (print('locking', flush=True), lock(path))[1]; c.main()"
    )
    command = [sys.executable, "-c", script, "enroll", file, folder_of(["theirs"], first=5)]
    with Gallery.editing(file) as gallery:
        other = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert other.stdout.readline() == "locking\n"
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(1)
        gallery.enroll("ours", orl[6, 0])
    other.communicate()
    assert Gallery.load(file).people == ["ours", "p00", "p01", "theirs"]


def test_a_shared_file_keeps_its_owner_and_mode_and_a_protected_one_is_kept(file, gallery_of):
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    file.chmod(0o660)
    gallery_of([2]).save(file)
    status = file.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (*owner, 0o660)
    file.chmod(0o440)
    with pytest.raises(QFaceError, match="write-protected"):
        gallery_of([3]).save(file)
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
    metadata, tensors, *_ = storage.read(file)
    metadata["model"]["features"] = {"_target_": "this.Anything"}
    storage.write(file, metadata, tensors)
    with pytest.raises(QFaceError, match=r"needs the class this\.Anything"):
        Gallery.load(file)
    assert "this" not in sys.modules
