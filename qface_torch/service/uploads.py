"""The photo in a request: all of its body, or the one file of a form. It stays in memory."""

import asyncio
import logging
import math
from dataclasses import dataclass
from typing import Any

from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from ..basics.errors import require
from ..data.images import DRAFT_SIDE, MAX_PIXELS, Picture, Side, read_image
from ..data.samples import Sample
from .limits import LONGEST_NAME
from .refusals import Refusal

FORM = "multipart/form-data"
UNNAMED = "upload"
MOST_PARTS = 16  # of a form; each takes time to parse

logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes a malformed body


@dataclass(frozen=True)
class Upload(Sample):
    """A photo's bytes. Its ``name`` is only a label, and is never opened."""

    max_pixels: int = MAX_PIXELS

    def read(self, side: Side = DRAFT_SIDE, frame: int = 0) -> Picture:
        picture = read_image(self.source, side, self.name, self.max_pixels, frame=frame)
        if self.box:
            x, y, across, down = self.box
            height, width = picture.size
            require(
                x + across <= width and y + down <= height,
                f"{self.name}: the box must lie within its {width}×{height} pixels",
            )
        return picture


async def upload_in(request: Request, name: str | None, max_pixels: int) -> Upload:
    """The photo, called ``name``, or else what the form calls it."""
    content = await request.body()
    kind, options = parse_options_header(request.headers.get("content-type"))
    file_name = ""
    if kind.lower() == FORM.encode():
        content, file_name = await asyncio.to_thread(_only_file, content, options.get(b"boundary"))
    if not content:
        raise Refusal("bad_request", "there is no photo; send an image, or a form with one")
    return Upload(content, "", name or file_name or UNNAMED, max_pixels=max_pixels)


def _only_file(form: bytes, boundary: bytes | None) -> tuple[bytes, str]:
    parts: list[Any] = []

    def keep(part: Any) -> None:
        parts.append(part)
        if len(parts) > MOST_PARTS:
            raise Refusal("bad_request", f"the form has over {MOST_PARTS} parts")

    in_memory: Any = {"MAX_MEMORY_FILE_SIZE": math.inf}
    try:
        parser = FormParser(FORM, keep, keep, boundary=boundary, config=in_memory)
        parser.write(form)
        parser.finalize()
    except FormParserError:
        raise Refusal("bad_request", "the form is malformed") from None
    files = [part for part in parts if hasattr(part, "file_object")]
    if len(files) != 1:
        raise Refusal("bad_request", f"the form must hold one whole file, not {len(files)}")
    name = (files[0].file_name or b"").decode(errors="replace")
    return files[0].file_object.getvalue(), name[:LONGEST_NAME]
