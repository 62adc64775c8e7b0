"""How much a client may ask of the service."""

from dataclasses import dataclass

LONGEST_NAME = 200  # characters, of a person or a photo
MOST_CANDIDATES = 100


@dataclass(frozen=True)
class Limits:
    """Past any of these, a request is refused.

    Attributes:
        body_bytes: the size of a request's body.
        pixels: the size of a photo, which is known before it is decoded.
        requests: how many may be under way at once. With ``body_bytes``, it bounds the memory.
        silence: the seconds for which a client may keep the service waiting for its headers, for
            more of its body, or to read an answer.
        upload: the seconds in which all of a body must arrive.
        lock: the seconds for which a change waits for the file's other writers.
    """

    body_bytes: int = 25_000_000
    pixels: int = 64_000_000
    requests: int = 64
    silence: float = 10
    upload: float = 60
    lock: float = 30
