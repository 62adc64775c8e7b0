import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from qface_torch import Gallery, cli
from qface_torch.data.orl import orl_faces

if given := os.environ.pop("QFACE_WEIGHTS", None):
    os.environ["QFACE_TEST_WEIGHTS"] = os.path.abspath(given)  # which pytest's workers inherit
WEIGHTS = os.environ.get("QFACE_TEST_WEIGHTS")
os.environ.pop("QFACE_KEY", None)
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or two workers would spin against each other
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_CACHE"] = os.path.join(os.path.dirname(__file__), "no-such-cache")

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def weights(monkeypatch):
    """Offer the real weights, or skip. Without this fixture a test has none, and no network."""
    if not WEIGHTS:
        pytest.skip("QFACE_WEIGHTS is not set")
    monkeypatch.setenv("QFACE_WEIGHTS", WEIGHTS)
    return Path(WEIGHTS)


@pytest.fixture(scope="session")
def orl():
    return orl_faces()


@pytest.fixture(scope="session")
def gallery_of(orl):
    """Make a gallery of these ORL people, named by their numbers, from their first photos."""

    def make(people, photos=5, model="qface", **options):
        gallery = Gallery(model, **options)
        for person in people:
            gallery.enroll(f"p{person:02}", list(orl[person, :photos]))
        return gallery

    return make


@pytest.fixture(scope="session")
def scene():
    """Lay faces on a plain 640×480 photo. Each is (pixels, x, y, zoom)."""

    def make(*faces):
        photo = Image.new("RGB", (640, 480), (45, 45, 45))
        for pixels, x, y, zoom in faces:
            photo.paste(
                Image.fromarray(pixels).resize((round(92 * zoom), round(112 * zoom))), (x, y)
            )
        return photo

    return make


@pytest.fixture
def folder_of(tmp_path, orl):
    """Write ORL people's first photos into a folder with a sub-folder for each name."""

    def make(names, photos=3, root="people", first=0):
        for person, name in enumerate(names, first):
            (tmp_path / root / name).mkdir(parents=True)
            for number in range(photos):
                Image.fromarray(orl[person, number]).save(tmp_path / root / name / f"{number}.png")
        return tmp_path / root

    return make


@pytest.fixture
def qface(capsys, monkeypatch, tmp_path):
    """Run the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        code = 0
        try:
            cli.main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture(scope="session")
def colour():
    """A smooth, lopsided colour picture."""
    coarse = np.random.default_rng(0).integers(30, 225, (5, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((64, 80), Image.Resampling.BICUBIC)


@pytest.fixture
def full_disk():
    """Within the block, no file can be written past so many bytes."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited(size):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    return limited
