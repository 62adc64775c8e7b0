"""``qface serve`` itself."""

import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

import qface_torch
from qface_torch import Gallery
from qface_torch.service.server import listen

ROOT = Path(qface_torch.__file__).parents[1]
# As `qface serve`, having checked that the other commands do without the web framework.
SERVE = """
import sys
from qface_torch import cli
cli.parse(["identify", "team.qface", "a.png"])
assert not {"fastapi", "starlette", "uvicorn", "pydantic"} & set(sys.modules)
cli.main(["serve", *sys.argv[1:]])
"""


def test_a_new_gallery_loses_nothing_acknowledged_to_a_kill(tmp_path, orl, png):
    file = tmp_path / "new.qface"
    acknowledged, enough = [], threading.Event()

    def enrol(person):
        with suppress(httpx.TransportError):
            name = f"Private {person}"
            client.post(
                f"/api/enroll?person={name}", content=png(orl[person, 0])
            ).raise_for_status()
            acknowledged.append(name)
            if len(acknowledged) >= 6:
                enough.set()

    with subprocess.Popen(
        [sys.executable, "-c", SERVE, file, "--port", "0", "--model", "qface"],
        cwd=ROOT,
        env={name: value for name, value in os.environ.items() if name != "QFACE_TOKEN"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        try:
            greeting = "".join(server.stdout.readline() for _ in range(3))
            url, token = re.search(r"(http://127.0.0.1:\d+)/#token=(\w{32,})", greeting).groups()
            signed = {"Authorization": f"Bearer {token}"}
            with (
                httpx.Client(base_url=url, headers=signed, timeout=60) as client,
                ThreadPoolExecutor(4) as pool,
            ):
                assert client.get("/api/people").json() == []
                enrolments = pool.map(enrol, range(40))
                assert enough.wait(60)
                server.kill()
                list(enrolments)
        finally:
            server.kill()
        assert server.stdout.read() == ""  # nothing was logged
    assert set(acknowledged) <= set(Gallery.load(file).people)


def test_what_cannot_start_says_why_in_one_line(qface, file, tmp_path, monkeypatch):
    def refused(*arguments):
        result = qface("serve", *arguments)
        assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
        return result.err

    monkeypatch.delenv("QFACE_TOKEN", raising=False)
    (tmp_path / "text.qface").write_text("not a gallery")
    with listen("127.0.0.1", 0) as taken:
        assert "in use" in refused("new.qface", "--port", taken.getsockname()[1])
    assert "from 0 to 65535" in refused(file, "--port", 70000)
    assert "is not a .qface file" in refused("text.qface", "--port", 0)
    assert "no such folder" in refused("absent/new.qface", "--port", 0)
    assert "--model was settled" in refused(file, "--port", 0, "--model", "nmf")
    assert "fpir" in refused("new.qface", "--port", 0, "--fpir", 2)
    assert "min_face" in refused(file, "--port", 0, "--min-face", -1)
    for token, cause in ("", "is empty"), ("two words", "no spaces"):
        monkeypatch.setenv("QFACE_TOKEN", token)
        assert cause in refused("new.qface", "--port", 0)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install '.[serve]'" in refused("new.qface")
    assert not (tmp_path / "new.qface").exists()
