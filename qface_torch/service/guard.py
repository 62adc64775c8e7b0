"""What every request passes before a route sees it: the token, then the limits."""

import asyncio
import hashlib
import hmac
import logging
import traceback
from collections.abc import Collection

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .limits import Limits
from .refusals import Refusal

log = logging.getLogger(__package__)

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
SECURITY_HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"permissions-policy", b"camera=(self), microphone=()"),
]


class Guard:
    """ASGI middleware. Every path but the ``public`` ones needs the ``token``."""

    def __init__(self, app: ASGIApp, token: str, limits: Limits, public: Collection[str]) -> None:
        self._app = app
        self._token = _fixed_length(token)
        self._limits = limits
        self._public = public
        self._under_way = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        try:
            if scope["path"].removeprefix(scope.get("root_path", "")) in self._public:
                await self._app(scope, receive, send_secured)
            else:
                await self._admit(Request(scope, receive), send_secured)
        except ClientDisconnect:
            pass
        except Refusal as refusal:
            await refusal.response()(scope, receive, send_secured)
        except Exception as error:
            # Its message may quote the request, so the log gets only where it happened.
            kind = type(error).__name__
            log.error("%s at\n%s", kind, "".join(traceback.format_tb(error.__traceback__)))
            failure = Refusal("internal", f"the service failed with {kind}; its log says where")
            await failure.response()(scope, receive, send_secured)

    async def _admit(self, request: Request, send: Send) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        right = hmac.compare_digest(_fixed_length(token.strip()), self._token)
        if not (right and scheme.lower() == "bearer"):
            fault = "the token is wrong" if token else "the token is missing"
            raise Refusal("bad_token", f"{fault}; send the header Authorization: Bearer TOKEN")
        self._require_small(int(request.headers.get("content-length", 0)))
        if self._under_way >= self._limits.requests:
            raise Refusal("busy", f"{self._under_way} requests are waiting already; try again soon")
        self._under_way += 1
        try:
            unread = [{"type": "http.request", "body": await self._body(request)}]

            async def replay() -> Message:
                return unread.pop() if unread else await request.receive()

            await self._app(request.scope, replay, send)
        finally:
            self._under_way -= 1

    async def _body(self, request: Request) -> bytes:
        """All of it, in memory. A chunked body declares no length, so it is counted as it comes."""
        limits = self._limits
        body = bytearray()
        try:
            async with asyncio.timeout(limits.upload), asyncio.timeout(limits.silence) as silence:
                async for piece in request.stream():
                    body += piece
                    self._require_small(len(body))
                    silence.reschedule(asyncio.get_running_loop().time() + limits.silence)
        except TimeoutError:
            raise Refusal(
                "too_slow",
                f"the body must arrive within {limits.upload:g} seconds, "
                f"with no pause of {limits.silence:g}",
            ) from None
        return bytes(body)

    def _require_small(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise Refusal("too_many_bytes", f"the body is over {self._limits.body_bytes:,} bytes")


def _fixed_length(token: str) -> bytes:
    """So that the time taken to compare two tokens tells nothing of their lengths either."""
    return hashlib.sha256(token.encode()).digest()
