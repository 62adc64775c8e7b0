"""Many clients at once, and clients that stall, against a server on loopback."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx

from qface_torch import Gallery
from qface_torch.recognition.pipeline import Pipeline
from qface_torch.service import Question, ServedGallery
from qface_torch.service.batching import Batcher
from qface_torch.service.uploads import Upload

GIVE_UP = 20  # seconds, after which a test has failed


def begin(url, headers):
    """Send a request's headers, and none of its body."""
    link = HTTPConnection(url.removeprefix("http://"), timeout=GIVE_UP)
    link.putrequest("POST", "/api/identify")
    for header in headers.items():
        link.putheader(*header)
    link.endheaders()
    return link


def cause(link):
    with closing(link):
        return json.load(link.getresponse())["cause"]


def test_refusals_do_not_wait_for_the_body(serve, file, token):
    url = serve(file, body_bytes=1000)
    signed = {"Authorization": f"Bearer {token}"}
    assert cause(begin(url, {"Content-Length": 10})) == "bad_token"
    assert cause(begin(url, signed | {"Content-Length": 1001})) == "too_many_bytes"
    chunked = begin(url, signed | {"Transfer-Encoding": "chunked"})
    chunked.send(2 * (b"200\r\n" + bytes(0x200) + b"\r\n"))
    assert cause(chunked) == "too_many_bytes"
    # A client that sends everything before it reads still gets the reason.
    whole = httpx.post(f"{url}/api/identify", headers=signed, content=bytes(5_000_000))
    assert whole.status_code == 413


def test_stalled_clients_are_dropped(serve, file, token):
    url = serve(file, silence=0.3)
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), GIVE_UP) as silent:
        silent.sendall(b"POST /api/ide")
        stalled = begin(url, {"Authorization": f"Bearer {token}", "Content-Length": 10})
        assert cause(stalled) == "too_slow"
        assert silent.recv(1) == b""


def test_too_many_waiting_requests_get_a_503(serve, file, token):
    url = serve(file, requests=2)
    signed = {"Authorization": f"Bearer {token}"}
    waiting = [begin(url, signed | {"Content-Length": 1, "Expect": "100-continue"}) for _ in "ab"]
    for link in waiting:
        assert link.sock.recv(100).startswith(b"HTTP/1.1 100")
    busy = httpx.get(f"{url}/api/people", headers=signed)
    assert (busy.status_code, busy.json()["cause"], busy.headers["retry-after"]) == (
        503,
        "busy",
        "1",
    )
    assert httpx.get(f"{url}/health").status_code == 200
    for link in waiting:
        link.send(b"x")
        assert cause(link) == "bad_image"
    assert httpx.get(f"{url}/api/people", headers=signed).status_code == 200


def test_no_answer_is_wrong_while_people_come_and_go(serve, file, token, orl, png):
    done = threading.Event()
    client = httpx.Client(
        base_url=serve(file), headers={"Authorization": f"Bearer {token}"}, timeout=GIVE_UP
    )

    def who(person):
        response = client.post("/api/identify", content=png(orl[person, 0]))
        return response.raise_for_status().json()[0]["person"]

    def keep_asking(person):
        names = {who(person)}
        while not done.wait(0.01):
            names.add(who(person))
        return names

    with client, ThreadPoolExecutor(6) as pool:
        answers = pool.map(keep_asking, [0, 1, 2, 3, 9, 20])
        try:
            for _ in range(4):  # "A" sorts first, so everyone else's number shifts
                client.post("/api/enroll?person=A", content=png(orl[9, 0])).raise_for_status()
                assert who(9) == "A"
                client.delete("/api/people?person=A").raise_for_status()
                assert who(9) is None
        finally:
            done.set()
        *staying, visitor, stranger = answers
    assert staying == [{"p00"}, {"p01"}, {"p02"}, {"p03"}]
    assert visitor <= {"A", None} and stranger == {None}


def ask_while_busy(file, monkeypatch, first, others, meanwhile=lambda: None):
    """Ask about ``others`` while the one worker is at ``first``. Gives answers and batch sizes."""
    begun, release, sizes = threading.Event(), threading.Event(), []
    crops, encode = Pipeline.crops, Pipeline.encode

    def held_crops(pipeline, sample):
        begun.set()
        release.wait(GIVE_UP)
        return crops(pipeline, sample)

    def counted_encode(pipeline, batch):
        sizes.append(len(batch))
        return encode(pipeline, batch)

    async def ask():
        batcher = Batcher(ServedGallery(file), workers=1)
        tasks = [asyncio.create_task(batcher.ask(Question(), Upload(first, "", "first")))]
        await asyncio.to_thread(begun.wait, GIVE_UP)
        meanwhile()
        tasks += [asyncio.create_task(batcher.ask(q, Upload(p, "", "other"))) for q, p in others]
        await asyncio.sleep(0)
        release.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    monkeypatch.setattr(Pipeline, "crops", held_crops)
    monkeypatch.setattr(Pipeline, "encode", counted_encode)
    answers = asyncio.run(ask())
    return [rows[0]["person"] if isinstance(rows, list) else rows.code for rows in answers], sizes


def test_a_batch_gives_each_photo_its_own_answer(file, orl, png, monkeypatch):
    photos = [png(orl[1, 0]), b"junk", png(orl[2, 0])]
    others = [(Question(), photo) for photo in photos] + [(Question(threshold=1e6), photos[0])]
    names, sizes = ask_while_busy(file, monkeypatch, png(orl[0, 0]), others)
    assert names == ["p00", "p01", "bad_image", "p02", None]
    assert sizes == [3, 1]


def test_a_question_after_a_change_joins_no_batch_from_before(file, orl, png, monkeypatch):
    def remove():
        with Gallery.editing(file) as gallery:
            gallery.remove("p00")

    photo = png(orl[0, 0])
    names, _ = ask_while_busy(file, monkeypatch, photo, [(Question(), photo)], remove)
    assert names == ["p00", None]
