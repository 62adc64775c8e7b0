"""Tiny videos of the bundled faces on black, and a detector that finds them at no cost."""

import av
import cv2
import numpy as np
import pytest

from qface_torch import Gallery

HEIGHT, WIDTH = 160, 400
PEOPLE = {"Ada": 0, "Bo": 4, "Cy": 9, "Di": 14, "Zoë": 20}


def bright_boxes(pixels):
    """Each upright patch that is not black, and has the size of an ORL photo."""
    _, _, stats, _ = cv2.connectedComponentsWithStats((pixels[..., 1] > 20).astype(np.uint8))
    whole = [(x, y) for x, y, w, h, _ in stats[1:] if abs(w - 92) < 6 and abs(h - 112) < 6]
    return [(x + 11, y + 25, 70, 70) for x, y in whole]


@pytest.fixture(scope="session")
def shot(orl):
    """A frame with ORL faces. Each is (person, photo, x)."""

    def make(*faces):
        frame = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        for person, photo, x in faces:
            pixels = orl[PEOPLE.get(person, person), photo]
            frame[24:136, x : x + 92] = np.maximum(pixels, 45)[..., None]
        return frame

    return make


@pytest.fixture(scope="session")
def empty():
    return lambda: Gallery("qface", detect="always", detector=bright_boxes)


@pytest.fixture(scope="session")
def team(empty, shot):
    gallery = empty()
    for person in PEOPLE:
        gallery.enroll(person, [shot((person, photo, 100)) for photo in range(6)])
    return gallery


@pytest.fixture(scope="session")
def film():
    """Write frames as a video of 10 frames a second."""

    def write(path, frames, rotation=0, options=None):
        with av.open(f"file:{path}", "w", options=options) as container:
            settings = {"preset": "ultrafast", "crf": "15", "g": "5"}
            video = container.add_stream("libx264", 10, settings)
            video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
            if rotation:
                video.set_display_rotation(rotation)
            for frame in frames:
                picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
                container.mux(video.encode(picture))
            container.mux(video.encode())
        return path

    return write


@pytest.fixture(scope="session")
def spans():
    return lambda seen: sorted(
        ((one.person, one.start, one.end) for one in seen), key=lambda s: s[1]
    )
