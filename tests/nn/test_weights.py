"""Fetching weights, from a hub of our own on loopback."""

import hashlib
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import _http

from qface_torch import Gallery, QFaceError, QFaceWarning
from qface_torch.models import QFace
from qface_torch.nn import weights
from qface_torch.recognition import choices

FILES = {"yunet.onnx": b"detector" * 500, "sface.onnx": b"recogniser" * 500}
TIMEOUT = 0.5


class Forgetful(dict):
    """As if each call were a new process."""

    def __contains__(self, key):
        return False


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.tokens.add(self.headers["Authorization"])
        if trouble := next(self.server.troubles, None):
            return time.sleep(2 * TIMEOUT) if trouble == "slow" else self.send_error(trouble)
        self.data = FILES[self.path.rpartition("/")[2]]
        self.send_response(200)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(self.data).hexdigest())
        self.send_header("Content-Length", str(len(self.data)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads += 1
        self.wfile.write(self.server.spoil(self.data))

    def log_message(self, *_):
        pass


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    for constant, name in ("YUNET", "yunet.onnx"), ("SFACE", "sface.onnx"):
        file = weights.WeightsFile("us/faces", name, hashlib.sha256(FILES[name]).hexdigest())
        monkeypatch.setattr(weights, constant, file)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(weights, "_loaded", Forgetful())
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", TIMEOUT)
    monkeypatch.setattr(_http, "time", SimpleNamespace(sleep=lambda _: None))  # between retries
    monkeypatch.setattr(choices, "SFace", lambda: "sface")  # these weights are no network
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def point(port):
        endpoint = f"http://127.0.0.1:{port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)

    return point


@pytest.fixture
def hub(point_at):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.downloads, server.spoil = 0, lambda data: data
        server.troubles, server.tokens = iter(()), set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(server.server_port)
        yield server
        server.shutdown()


def test_weights_are_fetched_once_and_a_spoilt_cache_is_fetched_again(hub, tmp_path):
    assert [weights.contents(weights.SFACE) for _ in range(2)] == [FILES["sface.onnx"]] * 2
    assert hub.downloads == 1
    next(tmp_path.rglob("sface.onnx")).write_bytes(b"cut")
    assert (weights.contents(weights.SFACE), hub.downloads) == (FILES["sface.onnx"], 2)


def test_a_damaged_download_is_never_used(hub):
    hub.spoil = lambda data: data[::-1]
    with pytest.raises(QFaceError, match=r"sface\.onnx is damaged"):
        weights.contents(weights.SFACE)
    hub.spoil = lambda data: data
    assert weights.contents(weights.SFACE) == FILES["sface.onnx"]


@pytest.mark.parametrize("trouble", ["slow", 429, 503])
def test_trouble_that_passes_still_gives_the_better_model(trouble, hub):
    hub.troubles = repeat(trouble, 1 if trouble == "slow" else 3)
    assert choices.choose_model(None) == "sface"


@pytest.mark.parametrize("status", [429, 503])
def test_trouble_that_may_pass_is_an_error_and_makes_no_gallery(status, hub, qface, folder_of):
    hub.troubles = repeat(status)
    done = qface("enroll", "a.qface", folder_of(["a"]))
    assert (done.code, done.err.count("\n"), "try again later" in done.err) == (1, 1, True)
    assert not Path("a.qface").exists()


def test_a_wrong_weights_folder_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("QFACE_WEIGHTS", str(tmp_path / "typo"))
    with pytest.raises(QFaceError, match="typo, but there is no such folder"):
        Gallery()


def test_a_stale_token_is_an_error(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "stale")
    hub.troubles = repeat(401)
    with pytest.raises(QFaceError, match="rejects your token"):
        Gallery()


def test_the_users_own_token_is_sent(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "mine")
    weights.contents(weights.YUNET)
    assert hub.tokens == {"Bearer mine"}


def test_download_fills_a_folder_that_then_needs_no_hub(hub, qface, monkeypatch):
    assert qface("download", "here").code == 0
    assert {path.name: path.read_bytes() for path in Path("here").iterdir()} == FILES
    monkeypatch.setenv("QFACE_WEIGHTS", "here")
    assert (weights.contents(weights.YUNET), hub.downloads) == (FILES["yunet.onnx"], 2)
    Path("here/yunet.onnx").write_bytes(b"cut")
    with pytest.raises(QFaceError, match="is damaged"):
        weights.contents(weights.YUNET)


@pytest.mark.parametrize("state", ["off", "unreachable", 403, 404])
def test_a_hub_that_cannot_be_had_leaves_the_qface_model(state, hub, point_at, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if state == "off":
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        elif state == "unreachable":
            point_at(deaf.getsockname()[1])
        else:
            hub.troubles = repeat(state)
        with pytest.warns(QFaceWarning, match="QFACE_WEIGHTS") as warned:
            assert type(Gallery().model) is QFace
    assert len(warned) == 1


def test_models_without_weights_never_ask_the_hub(hub, qface, folder_of):
    assert qface("enroll", "a.qface", folder_of(["a"]), "--model", "qface").code == 0
    assert (qface("identify", "a.qface", "people").code, hub.downloads) == (0, 0)


@pytest.mark.parametrize("option", ["--model=sface", "--detector=yunet"])
def test_asking_for_absent_weights_by_name_gets_one_line(option, qface, folder_of):
    done = qface("enroll", "a.qface", folder_of(["a"]), option)
    assert (done.code, done.err.count("\n"), "QFACE_WEIGHTS=DIR" in done.err) == (1, 1, True)
    assert not Path("a.qface").exists()
