import copy
import os
import pickle
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from qface_torch import Gallery, QFaceError, rekey


@pytest.fixture
def file(gallery_of, tmp_path):
    gallery_of([0, 1], key="first").save(tmp_path / "a.qface")
    return tmp_path / "a.qface"


def runs(data):
    return {data[start : start + 9] for start in range(len(data) - 8)}


def test_it_is_aes_gcm_of_a_plain_file_and_shares_no_bytes_with_another(file, gallery_of):
    data = file.read_bytes()
    key = Scrypt(data[8:24], 32, 2**15, 8, 1).derive(b"first")
    (plain := file.with_name("plain.qface")).write_bytes(
        AESGCM(key).decrypt(data[24:36], data[36:-32], data[:8])
    )
    assert Gallery.load(plain).people == ["p00", "p01"]
    gallery_of([0, 1], key="first").save(twin := file.with_name("twin.qface"))
    assert not runs(data[1:]) & (runs(twin.read_bytes()) | runs(plain.read_bytes()))


def test_each_failure_has_its_own_line_and_nothing_is_overwritten(file, gallery_of):
    sound = file.read_bytes()
    changed = [
        sound[:n] + bytes([sound[n] ^ 1]) + sound[n + 1 :] for n in (2, 10, 900, len(sound) - 1)
    ]
    for message, data, key in [
        ("is sealed, and needs its key", sound, None),
        ("the key is wrong", sound, "second"),
        *(("is damaged", data, "first") for data in (*changed, sound[:40])),
    ]:
        file.write_bytes(data)
        with pytest.raises(QFaceError, match=message):
            Gallery.load(file, key=key)
        with pytest.raises(QFaceError, match=message):
            gallery_of([2], photos=1, key=key).save(file)
        assert file.read_bytes() == data


def test_a_key_is_changed_removed_and_set_without_the_photos(file, qface, monkeypatch):
    Path("old").write_bytes(b"first\r\n")
    Path("new").write_text("second")
    stale = Gallery.load(file, key="first")
    assert qface("rekey", file, "--key-file", "old", "--new-key-file", "new").code == 0
    assert "key is wrong" in qface("list", file, "--key-file", "old").err
    with pytest.raises(QFaceError, match="key is wrong"):  # which would bring the old key back
        stale.save(file)
    monkeypatch.setenv("QFACE_KEY", "second")
    assert qface("rename", file, "p00", "Secret").code == 0
    assert b"Secret" not in file.read_bytes()
    assert qface("rekey", file, "--remove-key").code == 0
    assert b"Secret" in file.read_bytes()
    assert "is not sealed" in qface("list", file).err
    assert qface("rekey", file, "--new-key-file", "new").code == 0
    assert "Secret" in qface("list", file).out


def test_an_interrupted_rekey_loses_nothing_and_writes_no_clear_text(file, monkeypatch):
    partials = []

    def killed(_):
        partials.extend(path.read_bytes() for path in file.parent.glob("*.partial"))
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", killed)
    with pytest.raises(KeyboardInterrupt):
        rekey(file, "first", "second")
    assert [b"p00" in data or b"SQLite" in data for data in partials] == [False]
    assert Gallery.load(file, key="first").people == ["p00", "p01"]


def test_sealed_people_never_move_into_a_plain_file_and_a_key_is_never_empty(file, gallery_of):
    with pytest.raises(QFaceError, match="cannot go into an unsealed one"):
        gallery_of([3]).merge(Gallery.load(file, key="first"))
    with pytest.raises(QFaceError, match="is empty"):
        Gallery("qface", key="\n")


def test_a_key_files_name_is_not_taken_for_the_key(file):
    (key := file.with_name("team.key")).write_text("second")
    with pytest.raises(QFaceError, match="is the name of a file"):
        rekey(file, "first", str(key))


@pytest.mark.parametrize("sealed", [True, False])
def test_a_gallery_is_never_taken_as_a_new_key(sealed, file, qface, monkeypatch):
    monkeypatch.setenv("QFACE_KEY", "first")
    if not sealed:
        rekey(file, "first", None)
    before = file.read_bytes()
    (copy := file.with_name("copy")).write_bytes(before)
    for key in file, copy:
        done = qface("rekey", file, "--new-key-file", key)
        assert (done.code, "gallery's own contents" in done.err) == (1, True)
    with pytest.raises(QFaceError, match="gallery's own contents"):
        Gallery("qface", key=file)
    assert file.read_bytes() == before


def test_a_pickle_has_no_key_and_is_never_saved_in_the_clear(file, tmp_path):
    gallery = Gallery.load(file, key="first")
    data = pickle.dumps(gallery)
    assert b"first" not in data
    twin = pickle.loads(data)
    assert twin.photos == gallery.photos
    with pytest.raises(QFaceError, match="needs its key"):
        twin.save(tmp_path / "b.qface")
    twin.save(tmp_path / "b.qface", key="first")
    copy.deepcopy(gallery).save(tmp_path / "c.qface")
    for name in "bc":
        assert Gallery.load(tmp_path / f"{name}.qface", key="first").photos == gallery.photos
