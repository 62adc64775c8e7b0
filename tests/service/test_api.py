"""What each route answers, and what it refuses."""

import tempfile

import numpy as np
import pytest

from qface_torch import Gallery
from qface_torch.recognition.pipeline import Pipeline
from qface_torch.service import Limits, Question, schemas

FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def refusal(response):
    assert response.json()["error"]
    return response.status_code, response.json()["cause"]


def test_answers_are_what_the_command_prints(client, file, orl, png, qface, tmp_path):
    for person in 1, 20:
        photo = png(orl[person, 7])
        (tmp_path / "a.png").write_bytes(photo)
        named = qface("identify", file, "a.png", "--top", 2, "--format", "json").json()
        assert named[0]["person"] == {1: "p01", 20: None}[person]
        assert client.post("/api/identify?top=2&name=a.png", content=photo).json() == named
        assert client.post("/api/identify?top=2", files={"any": ("a.png", photo)}).json() == named
        claimed = qface("verify", file, "p01", "a.png", "--fpir", 0.1, "--format", "json").json()
        answer = client.post("/api/verify?person=p01&fpir=0.1&name=a.png", content=photo)
        assert answer.json() == claimed
    assert set(named[0]) == set(schemas.Face.model_fields)
    assert set(claimed[0]) | {"candidates"} == set(schemas.ClaimedFace.model_fields)
    assert client.get("/api/people").json() == qface("list", file, "--format", "json").json()
    photos = qface("list", file, "--photos", "--format", "json").json()
    assert client.get("/api/people?photos=true").json() == photos


def test_a_request_may_override_the_services_threshold(client_of, file, orl, png):
    client = client_of(file, defaults=Question(threshold=1e6))
    photo = png(orl[1, 7])
    assert client.post("/api/identify", content=photo).json()[0]["person"] is None
    assert client.post("/api/identify?fpir=0.01", content=photo).json()[0]["person"] == "p01"


def test_enrol_rename_and_remove(client, file, orl, png):
    name = "Zoë <b>/&?"
    for photo, already in (0, 0), (1, 0), (2, 0), (2, 1):
        added = client.post("/api/enroll", params={"person": name}, content=png(orl[9, photo]))
        assert (added.json()["photos"], added.json()["already"]) == (photo + 1, already)
    assert Gallery.load(file).identify(orl[9, 0])[0].person == name

    taken = client.patch("/api/people", params={"person": name}, json={"name": "p00"})
    assert refusal(taken) == (409, "name_taken")
    client.patch("/api/people", params={"person": name}, json={"name": "Zoe"})
    assert client.post("/api/identify", content=png(orl[9, 0])).json()[0]["person"] == "Zoe"
    joined = client.patch("/api/people?person=p03", json={"name": "p02", "join": True})
    assert joined.json()["photos"] == 10

    one = client.get("/api/people?photos=true").json()[0]
    assert client.delete(f"/api/people?person=Zoe&photo={one['id']}").json()["photos"] == 2
    assert client.delete("/api/people?person=Zoe").json()["removed"] == 2
    assert Gallery.load(file).people == ["p00", "p01", "p02"]


def test_an_empty_gallery_gives_boxes_by_which_to_enrol(client_of, tmp_path, orl, png, scene):
    Gallery("qface").save(tmp_path / "new.qface")
    client = client_of(tmp_path / "new.qface")
    assert client.get("/api/people").json() == client.get("/api/check").json() == []
    pair = png(scene((orl[0, 0], 60, 120, 2), (orl[4, 0], 380, 120, 2)))
    left, right = sorted(client.post("/api/identify", content=pair).json(), key=lambda r: r["box"])
    assert (left["status"], left["best_match"], right["score"]) == ("unknown", None, None)

    assert refusal(client.post("/api/enroll?person=R", content=pair)) == (422, "no_single_face")
    box = ",".join(map(str, right["box"]))
    assert client.post(f"/api/enroll?person=R&box={box}", content=pair).json()["added"] == 1
    rows = sorted(client.post("/api/identify", content=pair).json(), key=lambda r: r["box"])
    assert [row["person"] for row in rows] == [None, "R"]
    client.delete("/api/people?person=R")
    assert [r["person"] for r in client.post("/api/identify", content=pair).json()] == [None] * 2


def test_check_follows_the_gallery(client, file, orl, png):
    assert "Solo" not in client.get("/api/check").text
    client.post("/api/enroll?person=Solo", content=png(orl[9, 0]))
    findings = client.get("/api/check").json()
    assert ("few_photos", "Solo") in [(finding["kind"], finding["person"]) for finding in findings]
    assert findings == [finding._asdict() for finding in Gallery.load(file).check().findings]


def test_only_the_public_routes_answer_without_the_token(client, token):
    described = client.get("/openapi.json").json()["paths"]
    guarded = [(m, path) for path in described for m in described[path] if path != "/health"]
    assert len(guarded) == 7
    for header in "", "Bearer", "Bearer wrong", f"Bearer {token}x", f"Basic {token}", token:
        for method, path in guarded:
            response = client.request(method, path, headers={"Authorization": header})
            assert refusal(response) == (401, "bad_token")
            assert described[path][method]["security"] == [{"token": []}]
    for path in "/", "/health", "/openapi.json", "/page/main.js":
        response = client.get(path, headers={"Authorization": ""})
        assert response.status_code == 200
        assert "p00" not in response.text and token not in response.text
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_bad_requests_name_their_cause_and_change_nothing(client_of, file, team, orl, png):
    client = client_of(file, Limits(body_bytes=100_000, pixels=200 * 200))
    face = {"content": png(orl[0, 0])}
    large = {"content": png(np.eye(201, dtype=np.uint8))}
    for request, options, expected in [
        ("POST /api/identify", {}, (400, "bad_request")),
        ("POST /api/identify", {"content": b"not a photo"}, (422, "bad_image")),
        ("POST /api/identify", {"content": face["content"][:500]}, (422, "bad_image")),
        ("POST /api/identify", {"content": bytes(100_001)}, (413, "too_many_bytes")),
        ("POST /api/identify", large, (413, "too_many_pixels")),
        ("POST /api/enroll?person=a", large, (413, "too_many_pixels")),
        ("POST /api/identify", {"content": b"junk", "headers": FORM}, (400, "bad_request")),
        ("POST /api/identify", {"files": {"a": b"1", "b": b"2"}}, (400, "bad_request")),
        ("POST /api/identify?top=0", face, (400, "bad_request")),
        ("POST /api/identify?threshold=nan", face, (400, "bad_request")),
        ("POST /api/identify?fipr=0.001", face, (400, "bad_request")),
        ("POST /api/identify?fpir=0.1&threshold=1", face, (422, "refused")),
        ("POST /api/verify", face, (400, "bad_request")),
        ("POST /api/verify?person=nobody", face, (404, "no_such_person")),
        ("POST /api/enroll?person=%20", face, (400, "bad_request")),
        ("POST /api/enroll?person=a&box=1,2,3", face, (400, "bad_request")),
        ("POST /api/enroll?person=a&box=900,900,9,9", face, (422, "refused")),
        ("POST /api/enroll?person=a&box=0,0,999999,999999", face, (422, "refused")),
        ("POST /api/identify?min_face=1", face, (400, "bad_request")),
        ("POST /api/enroll?person=p01", face, (422, "refused")),
        ("DELETE /api/people", {}, (400, "bad_request")),
        ("DELETE /api/people?person=nobody", {}, (404, "no_such_person")),
        ("DELETE /api/people?person=p00&photo=", {}, (404, "no_such_photo")),
        ("PATCH /api/people?person=p00", {"content": b"{"}, (400, "bad_request")),
        ("PATCH /api/people?person=p00", {"json": {"name": "x" * 201}}, (400, "bad_request")),
        ("GET /api/identify", {}, (405, "wrong_method")),
        ("GET /docs", {}, (404, "no_such_route")),
    ]:
        assert refusal(client.request(*request.split(), **options)) == expected, request
    assert file.read_bytes() == team


def test_a_path_in_a_request_is_only_text(client, orl, png, tmp_path):
    path = tmp_path / "enrolled.png"
    path.write_bytes(png(orl[0, 0]))
    assert refusal(client.post("/api/identify", content=str(path))) == (422, "bad_image")
    rows = client.post("/api/identify", params={"name": str(path)}, content=png(orl[1, 0])).json()
    assert rows[0]["person"] == "p01"
    removal = client.delete("/api/people", params={"person": "p00", "photo": str(path)})
    assert refusal(removal) == (404, "no_such_photo")


def test_a_large_form_stays_off_the_disk(client, orl, png, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    padded = png(orl[1, 7]) + bytes(3_000_000)
    assert client.post("/api/identify", files={"file": padded}).json()[0]["person"] == "p01"


def test_warnings_go_to_the_client_alone(recwarn, client, orl, png):
    added = client.post("/api/enroll?person=P00", content=png(orl[9, 0])).json()
    assert "'p00'" in added["warnings"][0]
    assert not recwarn.list


def test_a_crash_is_json_and_its_log_quotes_nothing(client, orl, png, monkeypatch, caplog):
    def crash(pipeline, sample):
        raise KeyError(sample.name)

    monkeypatch.setattr(Pipeline, "crops", crash)
    response = client.post("/api/identify", files={"f": ("Private.png", png(orl[0, 0]))})
    assert refusal(response) == (500, "internal")
    assert "KeyError" in caplog.text and "Private" not in caplog.text


@pytest.mark.usefixtures("weights")
def test_sface_is_served(client_of, tmp_path, orl, png, scene):
    Gallery("sface").save(tmp_path / "new.qface")
    client = client_of(tmp_path / "new.qface")
    client.post("/api/enroll?person=A", content=png(scene((orl[0, 0], 200, 100, 2))))
    pair = png(scene((orl[0, 2], 60, 120, 2), (orl[4, 0], 380, 120, 2)))
    rows = sorted(client.post("/api/identify", content=pair).json(), key=lambda row: row["box"])
    assert [row["person"] for row in rows] == ["A", None]
