"""How the ledger stores what users, models and tools said: as JSON, encrypted if the checkpoints are."""

import json
from base64 import b64decode, b64encode
from typing import Any, Protocol

from ..core.errors import LedgerError
from ..core.plain import to_json

_SEALED = "sealed:"  # No JSON text begins like this.


class Cipher(Protocol):
    """The cipher of LangGraph's `EncryptedSerializer`."""

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]: ...

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes: ...


class Sealer:
    """Values that were stored before a cipher was set stay readable."""

    def __init__(self) -> None:
        self.cipher: Cipher | None = None

    def seal(self, value: object) -> str:
        text = to_json(value)
        if self.cipher is None:
            return text
        name, data = self.cipher.encrypt(text.encode())
        return f"{_SEALED}{name}:{b64encode(data).decode()}"

    def seal_text(self, text: str | None) -> str | None:
        """For a column that holds bare text where there is no cipher."""
        is_bare = text is None or (self.cipher is None and not text.startswith(_SEALED))
        return text if is_bare else self.seal(text)

    def unseal_text(self, stored: str | None) -> str | None:
        return str(self.unseal(stored)) if stored is not None and stored.startswith(_SEALED) else stored

    def unseal(self, text: str | None) -> Any:
        if text is None:
            return None
        if not text.startswith(_SEALED):
            return json.loads(text)
        if self.cipher is None:
            raise LedgerError("This ledger is encrypted; open it through the agent whose saver has the key.")
        name, _, data = text.removeprefix(_SEALED).rpartition(":")
        return json.loads(self.cipher.decrypt(name, b64decode(data)))
