import socket
import threading
import time
import warnings
from contextlib import closing, contextmanager, suppress

import cv2
import numpy as np
import pytest

from qface_torch import QFaceError, QFaceWarning
from qface_torch.video.decoding import open_file
from qface_torch.video.footage import Footage, Frame
from qface_torch.video.live import BACKLOG, Receiver, open_camera
from qface_torch.video.urls import without_secrets


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_phones_video_is_upright(team, shot, film, tmp_path, rotation):
    upright = shot(("Ada", 0, 100))
    file = film(tmp_path / "phone.mp4", [np.rot90(upright, -rotation // 90)] * 4, rotation)
    by_opencv = cv2.VideoCapture(str(file)).read()[1]
    ours = next(open_file(file).frames).pixels()
    assert np.abs(ours.astype(int) - by_opencv).mean() < 1
    assert [one.person for one in team.watch(file)] == ["Ada"]


@pytest.mark.parametrize("name", ["a:b.mp4", "door.mkv", "door.avi", "door.ts"])
def test_a_whole_file_has_every_frame_and_no_error(team, shot, film, spans, tmp_path, name):
    file = film(tmp_path / name, [shot(("Ada", 0, 100))] * 8 + [shot(("Bo", 0, 250))] * 8)
    assert spans(team.watch(str(file))) == [("Ada", 0, 0.7), ("Bo", 0.8, 1.5)]


@pytest.mark.parametrize("name", ["door.mp4", "door.mkv", "door.avi"])
def test_a_cut_off_file_gives_what_it_has_and_then_an_error(team, shot, film, tmp_path, name):
    frames = [shot(("Ada", 0, 100 + n)) for n in range(40)]
    file = film(tmp_path / name, frames, options={"movflags": "faststart"})
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    answers = team.watch(file)
    seen = next(answers)
    assert seen.person == "Ada" and 1 < seen.end < 3
    with pytest.raises(QFaceError, match="is cut off"):
        next(answers)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.mp4", "not a video"), ("a.txt", "video"), ("a.jpg", "is a photo")],
)
def test_what_is_no_video_is_refused(team, tmp_path, name, message):
    (tmp_path / name).write_text("Some words.\n" * 500)
    with pytest.raises(QFaceError, match=message):
        team.watch(tmp_path / name)


@contextmanager
def mjpeg_camera(*connections):
    """Serve each list of frames to one connection, on loopback, and then refuse any more."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(20)
    done = threading.Event()

    def serve():
        for frames in connections:
            with listener.accept()[0] as client, suppress(OSError):
                client.recv(4096)
                client.sendall(b"HTTP/1.0 200 OK\r\n")
                client.sendall(b"Content-Type: multipart/x-mixed-replace;boundary=f\r\n\r\n")
                for frame in frames:
                    jpeg = cv2.imencode(".jpg", frame)[1].tobytes()
                    head = f"--f\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    client.sendall(head.encode() + jpeg + b"\r\n")
                    time.sleep(0.03)
        while not done.is_set():  # the port stays ours until the test is over
            listener.settimeout(0.05)
            with suppress(TimeoutError):
                listener.accept()[0].close()

    server = threading.Thread(target=serve)
    server.start()
    try:
        yield f"http://admin:s3cret@127.0.0.1:{listener.getsockname()[1]}/live?key=s3cret"
    finally:
        done.set()
        server.join()
        listener.close()


def test_a_stream_reconnects_and_its_password_is_never_shown(team, shot):
    team.fit()
    seen = []
    with (
        mjpeg_camera([shot(("Ada", 0, 100))] * 25, [shot(("Bo", 0, 100))] * 25) as url,
        warnings.catch_warnings(record=True) as warned,
    ):
        warnings.simplefilter("always", QFaceWarning)
        with pytest.raises(QFaceError, match="did not come back") as lost:
            seen.extend(team.watch(url, reconnect=0.1))
        with pytest.raises(QFaceError, match="could not be opened") as refused:
            team.watch(url)
    assert [one.person for one in seen] == ["Ada", "Bo"]
    assert seen[0].end < seen[1].start
    messages = [str(m) for m in (lost.value, refused.value, *(w.message for w in warned))]
    assert any("reconnecting" in message for message in messages)
    assert all("s3cret" not in message for message in messages)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://u:s3cret@host/a",
        "rtsp://u:a/s3cret@host",
        "rtsp://u:a@s3cret#?@host",
        "http://host/a?user=a@s3cret",
        "rtsp://host/user=admin&password=s3cret",
    ],
)
def test_no_secret_is_left_in_an_address(url):
    assert "s3cret" not in without_secrets(url)


def test_a_slow_reader_gets_the_newest_frames():
    first_read, all_sent = threading.Event(), threading.Event()

    def camera():
        yield Frame(0, None)
        first_read.wait()
        yield from (Frame(number, None) for number in range(1, 1000))
        all_sent.set()

    frames = Receiver(None, "camera", 0, threading.Event()).frames(Footage(camera(), True))
    next(frames)
    first_read.set()
    all_sent.wait()
    rest = []
    with pytest.raises(QFaceError, match="camera: was lost"):
        rest.extend(frame.time for frame in frames)
    assert len(rest) <= BACKLOG and rest[-1] == 999


@pytest.mark.filterwarnings("ignore::qface_torch.QFaceWarning")
def test_time_goes_on_after_a_burst_and_a_reconnection():
    def connection(*offsets):
        now = time.monotonic()
        return Footage((Frame(now + offset, offset) for offset in offsets), True)

    receiver = Receiver(lambda: connection(1, 2), "camera", 5, threading.Event())
    with closing(receiver.frames(connection(0, 100))) as frames:
        last = next(frame for frame in frames if frame.pixels == 2)
    assert last.time > 101


def test_a_cameras_frames_are_rgb_and_it_is_released(team, shot, monkeypatch):
    released = threading.Event()
    bgr = shot(("Ada", 0, 100))
    bgr[:8, :8] = (255, 0, 0)

    class Camera:
        def __init__(self, number):
            self.isOpened = lambda: number == 0
            self.release = released.set

        def read(self):
            time.sleep(0.02)
            return True, bgr

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    assert next(open_camera(0).frames).pixels()[0, 0].tolist() == [0, 0, 255]
    released.clear()
    answers = team.watch("0")
    assert next(answers).person == "Ada"
    answers.close()
    assert released.wait(5)
    with pytest.raises(QFaceError, match="camera 1: could not be opened"):
        team.watch(1)
