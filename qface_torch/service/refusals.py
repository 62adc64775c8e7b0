"""Every way in which the service says no, and the JSON in which it answers."""

import json
from typing import Any

from starlette.responses import JSONResponse

from ..basics.errors import QFaceError

STATUSES = {
    "bad_request": 400,
    "bad_token": 401,
    "no_such_person": 404,
    "no_such_photo": 404,
    "no_such_route": 404,
    "wrong_method": 405,
    "too_slow": 408,
    "name_taken": 409,
    "too_many_bytes": 413,
    "too_many_pixels": 413,
    "bad_image": 422,
    "no_single_face": 422,
    "refused": 422,
    "internal": 500,
    "busy": 503,
    "gallery_unavailable": 503,
    "not_saved": 507,
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Json(JSONResponse):
    """As the command line prints it: in ASCII, since a file's name need not be valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class Refusal(QFaceError):
    """An error with its ``cause``, one of ``STATUSES``, for programs to tell it by."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    def response(self) -> Json:
        status = STATUSES[self.cause]
        return Json({"error": str(self), "cause": self.cause}, status, HEADERS.get(status))
