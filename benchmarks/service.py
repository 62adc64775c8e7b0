"""Photos a second through ``qface serve``, against ``identify_many`` and a service around OpenCV.

    python -m benchmarks.service

The load is a fixed number of requests from 8 clients, on loopback, to servers that it starts and
stops. The clients share the machine with them. Each photo is a 640×480 JPEG of one bundled face.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from qface_torch import Gallery
from qface_torch.data.orl import orl_faces

from .common import markdown, race
from .opencv_pipeline import ADVISED_THRESHOLD, OpenCvPipeline

HOST = "127.0.0.1"
TOKEN = "benchmark"
ENROLLED = 3  # photos of each person; the rest are probes
WARM_UP = 32  # requests


def photo(face: np.ndarray) -> bytes:
    """The face at twice its size, before a smooth background."""
    coarse = np.random.default_rng(0).integers(30, 120, (6, 8, 3), np.uint8)
    picture = Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC)
    picture.paste(Image.fromarray(face).resize((184, 224)), (228, 128))
    file = BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()


def serve_opencv() -> None:
    """The plain service: FastAPI, with OpenCV's pipeline in a thread for each core."""
    import asyncio

    import uvicorn
    from fastapi import FastAPI, Request

    from qface_torch.service.server import address_of, listen

    local = threading.local()
    pool = ThreadPoolExecutor(
        cv2.getNumThreads(), initializer=lambda: setattr(local, "pipeline", OpenCvPipeline())
    )

    def vectors(jpeg: bytes) -> tuple[np.ndarray, np.ndarray]:
        return local.pipeline.vectors(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))

    firsts = [photo(faces[0]) for faces in orl_faces()]
    known = {
        f"s{n}": found[0] for n, (_, found) in enumerate(pool.map(vectors, firsts)) if len(found)
    }
    names = list(known)
    references = np.array(list(known.values()))
    app = FastAPI()

    @app.post("/api/identify")
    async def identify(request: Request) -> Any:
        faces, found = await asyncio.wrap_future(pool.submit(vectors, await request.body()))
        return [
            {
                "person": names[cosines.argmax()] if cosines.max() > ADVISED_THRESHOLD else None,
                "box": face[:4].tolist(),
            }
            for face, cosines in zip(faces, found @ references.T, strict=True)
        ]

    listener = listen(HOST, 0)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as uvicorn's own has
    print(f"Serving on {address_of(listener)}.", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextmanager
def started(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    environment = os.environ | {"QFACE_TOKEN": TOKEN}
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.kill()


def port_of(server: subprocess.Popen[str]) -> int:
    assert server.stdout
    return int(server.stdout.readline().split(":")[2].split(".")[0])


def ask(port: int, photos: Sequence[bytes], clients: int) -> list[list[str | None]]:
    """The names in each photo. A client sends its next photo once it has its last answer."""
    local = threading.local()

    def names(jpeg: bytes) -> list[str | None]:
        local.link.request("POST", "/api/identify", jpeg, {"Authorization": f"Bearer {TOKEN}"})
        response = local.link.getresponse()
        rows = json.load(response)
        assert response.status == 200, rows
        return [row["person"] for row in rows if row["box"]]

    with ThreadPoolExecutor(
        clients, initializer=lambda: setattr(local, "link", HTTPConnection(HOST, port))
    ) as pool:
        return list(pool.map(names, photos))


def compare(file: Path, requests: int, rounds: int) -> None:
    faces = orl_faces()
    gallery = Gallery("sface")
    for number, own in enumerate(faces):
        gallery.enroll(f"s{number}", [photo(face) for face in own[:ENROLLED]])
    gallery.save(file)
    probes = [photo(face) for face in faces[:, ENROLLED:].swapaxes(0, 1).reshape(-1, 112, 92)]
    probes = [probes[number % len(probes)] for number in range(requests)]
    few = probes[:WARM_UP]
    with (
        started("qface_torch", "serve", str(file), "--port", "0") as ours,
        started("benchmarks.service", "--opencv") as theirs,
    ):
        expected: list[Any] = list(gallery.identify_many(probes))
        port, their_port = port_of(ours), port_of(theirs)
        assert ask(port, probes, 8) == [[match.person for match in one] for one in expected]
        ask(their_port, few, 8)
        jobs: dict[str, tuple[list[bytes], Callable[..., Any]]] = {
            "`identify_many`, with no HTTP": (probes, lambda some: [*gallery.identify_many(some)]),
            "`qface serve`, 8 clients": (probes, partial(ask, port, clients=8)),
            "OpenCV's pipeline, 8 clients": (probes, partial(ask, their_port, clients=8)),
            "`qface serve`, 1 client": (few, partial(ask, port, clients=1)),
            "OpenCV's pipeline, 1 client": (few, partial(ask, their_port, clients=1)),
        }
        seconds = race(*(partial(job, photos) for photos, job in jobs.values()), rounds=rounds)
    rates = [len(photos) / spent for (photos, _), spent in zip(jobs.values(), seconds, strict=True)]
    markdown(["", "Photos a second"], zip(jobs, map(round, rates), strict=True))
    direct, served, opencv = rates[:3]
    print(f"\n{served / direct:.0%} of identify_many, and {served / opencv:.1f}× OpenCV's service")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--opencv", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.opencv:
        return serve_opencv()
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder, "team.qface"), arguments.requests, arguments.rounds)


if __name__ == "__main__":
    main()
