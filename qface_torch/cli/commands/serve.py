"""``qface serve``."""

import ipaddress
import logging
import os
import secrets
from importlib.util import find_spec

import torch

from ...basics.errors import require
from ...basics.runtime import MOST_WORKERS
from ...console import say
from ...gallery import Gallery
from ...matching.thresholds import OperatingPoint
from ...store import storage
from .. import options
from ..options import Arguments, Commands
from ..output import summary
from .enroll import new_gallery, require_same_settings

TOKEN_VARIABLE = "QFACE_TOKEN"
TOKEN_BYTES = 24
EXTRA = ("fastapi", "uvicorn", "python_multipart")
# Here --fpir and --min-face are for questions, and the rest of `qface enroll` is not offered.
NOT_FOR_THE_FILE = {"detect": "auto", "like": None, "fpir": None, "min_face": None}


def register(commands: Commands) -> None:
    parser = options.command(commands, "serve", run, "answer over HTTP, with a page to look at")
    options.add_gallery(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    add("--port", type=int, default=8000, help="0 takes any free port (default 8000)")
    options.add_model(parser)
    add("--no-thumbnails", action="store_true", help="in a new gallery, keep no picture of a face")
    options.add_threshold(parser)
    options.add_min_face(parser)
    parser.epilog = (
        f"The token is {TOKEN_VARIABLE}, or else is made and printed. "
        "A file that does not exist yet begins as an empty gallery."
    )


def run(arguments: Arguments) -> int:
    require(all(map(find_spec, EXTRA)), "qface serve needs its extra: pip install '.[serve]'")
    from ...service import Limits, Question, ServedGallery, create_app
    from ...service.app import require_token
    from ...service.server import address_of, listen, server_for

    given = os.environ.get(TOKEN_VARIABLE)
    require(given != "", f"{TOKEN_VARIABLE} is empty; unset it to have a token made")
    token = given or secrets.token_hex(TOKEN_BYTES)
    require_token(token)
    OperatingPoint(arguments.fpir, arguments.threshold)  # a bad one fails before a file is made
    settings = Arguments(**vars(arguments) | NOT_FOR_THE_FILE)
    defaults = Question(1, arguments.fpir, arguments.threshold, arguments.min_face)
    with listen(arguments.host, arguments.port) as listener:
        _begin_if_absent(settings)
        served = ServedGallery(arguments.gallery, **options.load_options(arguments))
        gallery = served.current()
        require_same_settings(gallery, settings)
        gallery.pipeline.looking_for(arguments.min_face)  # a bad one fails now, not at each request
        limits = Limits()
        app = create_app(served, token, limits, defaults, _share_cores(gallery))
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            say("warning: photos and the token cross the network unencrypted; add an HTTPS proxy")
        address = address_of(listener)
        print(f"Serving on {address}. {summary(gallery)}")
        if given:
            print(f"The token is in {TOKEN_VARIABLE}. Page: {address}/", flush=True)
        else:
            # A browser sends no server what follows the #.
            print(f"Token: {token}\nPage: {address}/#token={token}", flush=True)
        logging.basicConfig(format="%(asctime)s %(message)s")
        server_for(app, limits).run([listener])
    return 0


def _begin_if_absent(settings: Arguments) -> None:
    """Saved at once, so that other copies and commands find the same model."""
    file = settings.gallery
    if not file.exists():
        with storage.writing(file):
            if not file.exists():
                new_gallery(settings).save(file)


def _share_cores(gallery: Gallery) -> int:
    """How many workers to have. A core for each answers more photos than all cores for one."""
    if not gallery.detector.thread_safe:
        return 1
    cores = torch.get_num_threads()
    workers = min(cores, MOST_WORKERS)
    torch.set_num_threads(cores // workers)
    return workers
