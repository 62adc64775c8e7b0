"""Streams' addresses, which often hold a password."""

import re

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def is_url(source: object) -> bool:
    """Whether ``source`` is a stream's address."""
    return isinstance(source, str) and _URL.match(source) is not None


def without_secrets(url: str) -> str:
    """``url`` as a message may show it: its scheme and host. Any other part can hold a password.

    >>> without_secrets("rtsp://admin:p@ss/word@camera:554/live?token=1")
    'rtsp://camera:554'
    """
    scheme, _, rest = url.partition("://")
    before, _, after = rest.rpartition("@")
    if "?" in before:  # the @ may be in a password or in the query, so no part is surely the host
        return f"{scheme}://…"
    return f"{scheme}://{re.split('[/?#]', after)[0]}"
