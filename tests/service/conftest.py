import threading
from contextlib import ExitStack
from io import BytesIO

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from qface_torch.service import Limits, ServedGallery, create_app
from qface_torch.service.server import address_of, listen, server_for

TOKEN = "open-sesame"


@pytest.fixture
def token():
    return TOKEN


@pytest.fixture(scope="session")
def png():
    def encode(pixels):
        file = BytesIO()
        Image.fromarray(np.asarray(pixels)).save(file, "PNG", compress_level=1)
        return file.getvalue()

    return encode


@pytest.fixture(scope="session")
def team(gallery_of, tmp_path_factory):
    """The bytes of a gallery of p00 to p03."""
    path = tmp_path_factory.mktemp("team") / "team.qface"
    gallery_of(range(4)).save(path)
    return path.read_bytes()


@pytest.fixture
def file(team, tmp_path):
    path = tmp_path / "team.qface"
    path.write_bytes(team)
    return path


@pytest.fixture
def client_of():
    """A client, with the token, of a service in this process."""
    with ExitStack() as stack:

        def make(path, limits=None, key=None, **options):
            app = create_app(ServedGallery(path, key=key), TOKEN, limits or Limits(), **options)
            return stack.enter_context(
                TestClient(app, headers={"Authorization": f"Bearer {TOKEN}"})
            )

        yield make


@pytest.fixture
def client(client_of, file):
    return client_of(file)


@pytest.fixture
def serve():
    """Serve a file on a free port of loopback, in a thread, and give its URL."""
    with ExitStack() as stack:

        def start(path, **limits):
            listener = stack.enter_context(listen("127.0.0.1", 0))
            app = create_app(ServedGallery(path), TOKEN, Limits(**limits), workers=2)
            server = server_for(app, Limits(**limits))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return address_of(listener)

        yield start
