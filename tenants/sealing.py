"""AES-GCM under the master keys. What is sealed for one tenant and account opens for no other."""

import hashlib
import hmac
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ledger.errors import Unavailable

_KEY_ID_SIZE, _SALT_SIZE, _NONCE_SIZE = 4, 12, 12
_SALTED_SIZE = _KEY_ID_SIZE + _SALT_SIZE
HEADER_SIZE = _SALTED_SIZE + _NONCE_SIZE  # No two sealed values begin with the same header.
# Random nonces are safe for only so many messages under one key, so the key is derived afresh well before that.
_SEALS_PER_SALT = 2**24


def _key_id_of(sealed: bytes) -> bytes:
    return sealed[:_KEY_ID_SIZE]


class Sealer:
    """A sealed value is the master key's id, a salt, a nonce and the ciphertext. The first master key seals."""

    def __init__(self, master_keys: Sequence[bytes]) -> None:
        self._keys = {hashlib.sha256(b"key id" + key).digest()[:_KEY_ID_SIZE]: key for key in master_keys}
        self.key_ids = tuple(self._keys)
        self.key_id = self.key_ids[0]
        self._renew_salt()

    def _renew_salt(self) -> None:
        self._salted = self.key_id + os.urandom(_SALT_SIZE)
        self._cipher = self._derive(self._salted)
        self._seals = 0

    def _derive(self, salted: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._keys[_key_id_of(salted)], salted, "sha256"))

    def seal(self, plain: bytes, *owner: str) -> bytes:
        self._seals += 1
        if self._seals > _SEALS_PER_SALT:
            self._renew_salt()
        nonce = os.urandom(_NONCE_SIZE)
        return self._salted + nonce + self._cipher.encrypt(nonce, plain, "\0".join(owner).encode())

    def open(self, sealed: bytes, *owner: str) -> bytes:
        nonce, ciphertext = sealed[_SALTED_SIZE:HEADER_SIZE], sealed[HEADER_SIZE:]
        try:
            return self._derive(sealed[:_SALTED_SIZE]).decrypt(nonce, ciphertext, "\0".join(owner).encode())
        except (KeyError, InvalidTag):
            raise Unavailable("cannot_unseal", "No key in TILLWATCH_MASTER_KEYS opens a stored secret.") from None
