"""A sealed file: all of a gallery under AES-256-GCM, with a key stretched by scrypt.

Its layout is ``MAGIC``, a fresh salt, a fresh nonce, the cipher text, GCM's tag, and a SHA-256 of
all that. The tag is what authenticates. The hash only tells a damaged file from a wrong key.
"""

import hashlib
import os
from pathlib import Path
from typing import Any

from ..basics.errors import QFaceError, require

Key = str | bytes | os.PathLike[str]  # the secret itself, or the path of a file that holds it

KEY_VARIABLE = "QFACE_KEY"
MAGIC = b"qfaceS01"
SALT, NONCE, TAG, HASH = 16, 12, 16, 32  # bytes
SCRYPT = {"length": 32, "n": 2**15, "r": 8, "p": 1}  # 32 MB, paid at every load and save
MAX_KEY = 1 << 20  # bytes


def key_from(key: Key | None) -> bytes | None:
    """The secret in ``key``, or else in ``QFACE_KEY``. A line break at its end is no part of it."""
    source = "the key"
    if key is None:
        key, source = os.environ.get(KEY_VARIABLE), KEY_VARIABLE
        if key is None:
            return None
    if isinstance(key, os.PathLike):
        source = f"{os.fspath(key)}: the key file"
        require(os.path.exists(key), f"{source} does not exist")
        with open(key, "rb") as file:
            key = file.read(MAX_KEY + 1)
    require(isinstance(key, str | bytes), "a key must be text, bytes or the Path of a file")
    secret = (key.encode(errors="surrogateescape") if isinstance(key, str) else key).rstrip(b"\r\n")
    require(secret, f"{source} is empty")
    if isinstance(key, str) and os.path.isfile(key):  # a path is easily guessed
        require(
            key_from(Path(key)) == secret,
            f"{source} is the name of a file; give its contents",
            "key_is_a_file",
        )
    require(len(secret) <= MAX_KEY, f"{source} is over {MAX_KEY:,} bytes")
    return secret


def seal(data: bytes, key: bytes) -> list[bytes]:
    """The sealed file, in pieces."""
    salt, nonce = os.urandom(SALT), os.urandom(NONCE)
    encryptor = _cipher(key, salt, nonce).encryptor()
    encryptor.authenticate_additional_data(MAGIC)
    pieces = [MAGIC, salt, nonce, encryptor.update(data), encryptor.finalize(), encryptor.tag]
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return [*pieces, digest.digest()]


def unseal(data: bytes, key: bytes | None) -> bytes:
    """What was sealed. Each way of failing has its own message."""
    from cryptography.exceptions import InvalidTag

    require(key, "is sealed, and needs its key", "needs_key")
    assert key
    body, start = memoryview(data)[:-HASH], len(MAGIC) + SALT + NONCE
    whole = len(body) >= start + TAG and hashlib.sha256(body).digest() == data[-HASH:]
    require(whole, "is damaged: it has changed since it was sealed", "damaged")
    salt, nonce = data[len(MAGIC) : start - NONCE], data[start - NONCE : start]
    decryptor = _cipher(key, salt, nonce).decryptor()
    decryptor.authenticate_additional_data(MAGIC)
    clear = decryptor.update(body[start:-TAG])
    try:
        decryptor.finalize_with_tag(bytes(body[-TAG:]))
    except InvalidTag:
        raise QFaceError("the key is wrong, or the file was tampered with", "wrong_key") from None
    return clear


def _cipher(key: bytes, salt: bytes, nonce: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    return Cipher(algorithms.AES(Scrypt(salt, **SCRYPT).derive(key)), modes.GCM(nonce))
