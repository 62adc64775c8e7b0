"""The service and its file: other writers, failed saves, and files that no longer open."""

import pytest

from qface_torch import Gallery, rekey
from qface_torch.basics import files
from qface_torch.service import Limits
from qface_torch.store import storage


def people(client):
    return [row["person"] for row in client.get("/api/people").json()]


def test_two_copies_and_the_command_line_share_a_file(client_of, file, orl, png, qface):
    first, second = client_of(file), client_of(file)
    first.post("/api/enroll?person=A", content=png(orl[8, 0]))
    second.post("/api/enroll?person=B", content=png(orl[9, 0]))
    assert qface("remove", file, "p01").code == 0
    for client in first, second:
        assert client.post("/api/identify", content=png(orl[1, 0])).json()[0]["person"] is None
        assert people(client) == ["A", "B", "p00", "p02", "p03"]


def test_its_own_changes_cause_no_reload(client, orl, png, monkeypatch):
    monkeypatch.delattr(storage, "read")
    client.post("/api/enroll?person=A", content=png(orl[8, 0]))
    assert "A" in people(client)


def test_a_change_that_was_not_saved_is_not_seen(client, file, team, orl, png, full_disk):
    with full_disk(1000):
        added = client.post("/api/enroll?person=A", content=png(orl[8, 0]))
        removed = client.delete("/api/people?person=p00")
    for response in added, removed:
        assert (response.status_code, response.json()["cause"]) == (507, "not_saved")
        assert "not saved" in response.json()["error"]
    assert file.read_bytes() == team
    client.post("/api/enroll?person=B", content=png(orl[9, 0]))
    assert people(client) == Gallery.load(file).people == ["B", "p00", "p01", "p02", "p03"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "no such file"),
        (lambda file: file.write_bytes(file.read_bytes()[:-5000]), "is damaged"),
        (lambda file: rekey(file, None, "new"), "is sealed"),
    ],
)
def test_a_file_that_will_not_open_stops_answers(client, file, team, orl, png, spoil, cause):
    spoil(file)
    spoilt = storage.signature(file)
    for route in "identify", "enroll?person=A":
        response = client.post(f"/api/{route}", content=png(orl[0, 7]))
        assert (response.status_code, response.json()["cause"]) == (503, "gallery_unavailable")
        assert cause in response.json()["error"]
    health = client.get("/health")
    assert health.status_code == 503 and file.name not in health.text
    assert storage.signature(file) == spoilt

    file.write_bytes(team)
    assert client.get("/health").json() == {"status": "ok"}


def test_a_sealed_gallery_stays_sealed(client_of, file):
    rekey(file, None, "key")
    client_of(file, key="key").delete("/api/people?person=p00")
    assert Gallery.load(file, key="key").people == ["p01", "p02", "p03"]


def test_a_long_writer_delays_changes_but_no_question(client_of, file, orl, png):
    client = client_of(file, Limits(lock=0.05))
    with files.locked(file):
        assert client.delete("/api/people?person=p00").json()["cause"] == "busy"
        assert client.post("/api/identify", content=png(orl[0, 0])).json()[0]["person"] == "p00"
    assert client.delete("/api/people?person=p00").status_code == 200
