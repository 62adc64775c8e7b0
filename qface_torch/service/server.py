"""Listening: uvicorn, with no access log, and with a deadline for clients that stall."""

import asyncio
import os
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ..basics.errors import QFaceError, require
from .limits import Limits

LAST_PORT = 65535


def listen(host: str, port: int) -> socket.socket:
    """A socket that is listening. Port 0 is any free one."""
    require(0 <= port <= LAST_PORT, f"the port must be from 0 to {LAST_PORT}, not {port}")
    require(host, "the host is empty; for every address, give 0.0.0.0")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise QFaceError(f"cannot listen on {host}, port {port}: {cause}") from error


def address_of(listener: socket.socket) -> str:
    """Its URL, as a browser on this machine would reach it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp, limits: Limits) -> uvicorn.Server:
    """Start it with ``run([listener])``. On a signal, it finishes the requests under way."""

    class Connection(_Impatient):
        patience = limits.silence

    return uvicorn.Server(
        uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            access_log=False,  # a URL holds a person's name
            log_config=None,
            log_level="error",
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=limits.silence,  # type: ignore[arg-type]
            timeout_graceful_shutdown=round(limits.lock),
        )
    )


class _Impatient(H11Protocol):
    """Drops a client that stalls outside a request, for which uvicorn would wait for ever.

    That is one who never finishes its headers, goes on sending a body that was refused, or does
    not read its answers.
    """

    patience: float

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # asyncio leaves Nagle's delay of 40 ms on, for a socket that it did not make.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._watchdog: asyncio.TimerHandle = self.loop.call_later(self.patience, self._look)

    def on_response_complete(self) -> None:
        self._watch_again()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def _watch_again(self) -> None:
        self._watchdog.cancel()
        self._watchdog = self.loop.call_later(self.patience, self._look)

    def _look(self) -> None:
        answering = self.cycle and not (self.cycle.response_complete or self.cycle.disconnected)
        if answering and not self.transport.get_write_buffer_size():
            self._watch_again()
        else:
            self.transport.abort()
