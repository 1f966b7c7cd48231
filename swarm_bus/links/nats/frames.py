"""What goes over the wire: a signature, and then a line of JSON and the data that it signs."""

import time
from typing import Annotated, Literal, NamedTuple

from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from swarm_bus.core.limits import name_key, valid_name
from swarm_bus.errors import Invalid

_SIGNATURE_BYTES = 64
_Count = Annotated[int, Field(ge=0, lt=2**62)]


def valid_machine(name: str) -> str:
    """A machine's name, in its one spelling."""
    name = name_key(valid_name(name))
    if name == "remote":
        raise Invalid('"remote" is what A2A callers are known by. Give the machine another name.')
    return name


class Header(BaseModel):
    version: Literal[1] = 1
    subject: str
    """Signed, so that no frame can be played again in another swarm."""
    machine: Annotated[str, AfterValidator(valid_machine)]
    key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    stamp: _Count
    """Rises with each frame, also with one that is sent again. So it tells that from a replay."""
    number: _Count = 0
    floor: _Count = 0
    """The lowest number that its machine can still send."""
    part: _Count = 0
    is_last: bool = True

    def follows(self, heard: int) -> bool:
        """Whether this is the next frame of its machine's that can be had, after that one."""
        return self.number == max(heard + 1, self.floor)


class Frame(NamedTuple):
    header: Header
    data: bytes


class Signer:
    def __init__(self, secret: str) -> None:
        try:
            self._secret = SigningKey(bytes.fromhex(secret))
        except ValueError:
            raise Invalid("This machine's key, tokens/machine, is damaged. Restore it.") from None
        self.key = self._secret.verify_key.encode().hex()
        self._stamp = 0

    def seal(self, subject: str, machine: str, data: bytes, **place: int) -> bytes:
        """`place` has the header's fields for a frame of the log."""
        self._stamp = max(self._stamp + 1, time.time_ns() // 1000)
        own = {"subject": subject, "machine": machine, "key": self.key, "stamp": self._stamp}
        header = Header.model_validate(own | place)
        return self._secret.sign(header.model_dump_json().encode() + b"\n" + data)

    def go_on_from(self, stamp: int) -> None:
        """The clock may have been set back since this was last used."""
        self._stamp = max(self._stamp, stamp)


def unseal(subject: str, sealed: bytes) -> Frame:
    """The frame, if the key that it names has signed it. Whose key that is, is not checked here."""
    line, _, data = sealed[_SIGNATURE_BYTES:].partition(b"\n")
    try:
        header = Header.model_validate_json(line)
        VerifyKey(bytes.fromhex(header.key)).verify(sealed)
    except ValidationError:
        raise Invalid("it is malformed, or of a later format") from None
    except CryptoError:
        raise Invalid("its signature is forged") from None
    if header.subject != subject:
        raise Invalid("it is replayed from another subject")
    return Frame(header, data)
