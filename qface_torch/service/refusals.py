"""Every way in which the service says no, and the JSON in which it answers."""

import json
from typing import Any

from starlette.responses import JSONResponse

from ..basics.errors import Code, QFaceError
from ..console import advised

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
# The cause of each of the library's errors that is not just "refused", and our advice on it.
CAUSES: dict[Code, str] = {
    "no_such_person": "no_such_person", "no_such_photo": "no_such_photo",
    "name_taken": "name_taken",
    "bad_image": "bad_image", "blank_image": "bad_image", "too_many_pixels": "too_many_pixels",
    "no_face": "no_single_face", "empty_box": "no_single_face", "several_faces": "no_single_face",
}  # fmt: skip
ADVICE: dict[Code, str] = {
    "several_faces": "or give box or largest=true",
    "name_taken": 'if they are one person, send "join": true',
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

    @classmethod
    def of(cls, error: QFaceError) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        return cls(CAUSES.get(error.code, "refused"), advised(error, ADVICE))

    def response(self) -> Json:
        status = STATUSES[self.cause]
        return Json({"error": str(self), "cause": self.cause}, status, HEADERS.get(status))
