"""Encrypts the saved database with Cobblestone, the streaming recipe of `cryptography`."""

from __future__ import annotations

from hashlib import scrypt
from typing import TYPE_CHECKING

from agentmem.exceptions import BadInput

if TYPE_CHECKING:
    from pathlib import Path

    from cryptography.cobblestone import Cobblestone128Decryptor, Cobblestone128Encryptor

SHORTEST_KEY = 16
_PIECE = 2**20


def derive_key(secret: str, session: str) -> str:
    """It is asked for before any step runs, so it also makes sure that saving will be possible."""
    if len(secret := secret.strip()) < SHORTEST_KEY:
        raise BadInput(
            f"the cache's key has under {SHORTEST_KEY} characters, so its readers could guess it",
            "make one with: openssl rand -hex 32",
        )
    try:
        import cryptography.cobblestone  # noqa: F401
    except ImportError:
        raise BadInput("a key for the cache needs the extra `ci`: install agentmem[ci]") from None
    salt = f"agentmem cache {session}".encode()
    return scrypt(secret.encode(), salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=16).hex()


def encrypt(source: Path, target: Path, key: str) -> None:
    """The target's name is bound to its content, so that no attempt can pass for another."""
    from cryptography.cobblestone import Cobblestone128Encryptor

    _stream(source, target, Cobblestone128Encryptor(bytes.fromhex(key), target.name.encode()))


def decrypt(source: Path, target: Path, key: str) -> bool:
    """False, with no target left, if the key is another or the file was changed."""
    from cryptography.cobblestone import Cobblestone128Decryptor
    from cryptography.exceptions import InvalidTag

    try:
        _stream(source, target, Cobblestone128Decryptor(bytes.fromhex(key), source.name.encode()))
    except InvalidTag:
        target.unlink()
        return False
    return True


def _stream(
    source: Path, target: Path, cipher: Cobblestone128Encryptor | Cobblestone128Decryptor
) -> None:
    with source.open("rb") as reading, target.open("wb") as writing:
        while piece := reading.read(_PIECE):
            writing.write(cipher.update(piece))
        writing.write(cipher.finalize())
