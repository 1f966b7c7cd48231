"""Running `nats-server` as a hub, and the certificate by which other machines know it."""

import json
import os
import re
import select
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from subprocess import PIPE

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from swarm_bus.cluster.link_table import FULL_HUB
from swarm_bus.errors import Invalid, NotFound, TransportError
from swarm_bus.store import tokens
from swarm_bus.system import programs
from swarm_bus.system.paths import Home, sync_folder
from swarm_bus.util.network import is_loopback

PROGRAM = "nats-server"
_USUAL_FOLDER = "/usr/sbin"  # Debian's, which is not on a user's PATH
_HANDSHAKE_TAKES = 10  # seconds at most. The server's default is too short for a slow network.
_ENDING_TAKES = 3
_BETWEEN_LOOKS = 0.1
_LEAST_ROOM = 2**20  # more than any one write, since the server takes back one that has failed
_NO_LIMIT = 2**60  # The server's own limit is fixed by the room that there was when it started.


def run(home: Home, host: str, port: int, token: str, ready: Callable[[int], None]) -> None:
    """Serve until interrupted. `ready` is told the port."""
    program = shutil.which(PROGRAM) or shutil.which(PROGRAM, path=_USUAL_FOLDER)
    if not program:
        raise NotFound(
            f"{PROGRAM} is missing. Get it with `sudo apt install {PROGRAM}` "
            f"or `brew install {PROGRAM}`."
        )
    folder = home.folder("hub")
    settings: dict[str, object] = {
        "host": host,
        "port": port or -1,
        "authorization": {"token": token},
    }
    if not is_loopback(host):
        fingerprint(home)
        file = _certificate_file(home)
        settings["tls"] = {"cert_file": file, "key_file": file, "timeout": _HANDSHAKE_TAKES}
    is_announced = is_full = False

    def on_listening(port: int) -> None:
        nonlocal is_announced
        settings["port"] = port
        if not is_announced:
            is_announced = True
            ready(port)

    def has_changed() -> bool:
        room = shutil.disk_usage(folder).free
        return room >= 2 * _LEAST_ROOM if is_full else room < _LEAST_ROOM

    # A server that meets a full disk hangs for good, and says nothing. So for as long as the disk
    # is full, one without JetStream stands in for it, whose name tells the machines why.
    storing: dict[str, object] = {"jetstream": {"store_dir": folder, "max_file_store": _NO_LIMIT}}
    is_full = has_changed()
    while True:
        own = {"server_name": FULL_HUB} if is_full else storing
        last_words = _serve(program, settings | own, on_listening, has_changed)
        if last_words is not None:
            raise TransportError(f"{PROGRAM} has ended: {last_words.replace(token, '…')}")
        is_full = not is_full


def _serve(
    program: str,
    settings: dict[str, object],
    on_listening: Callable[[int], None],
    is_over: Callable[[], bool],
) -> str | None:
    """Run a server until `is_over`. If it ends by itself, return the last line of its log."""
    argv = [program, "--config", "/dev/stdin"]  # so that no file has the token
    with subprocess.Popen(argv, stdin=PIPE, stderr=PIPE, bufsize=0) as server:
        assert server.stdin
        assert server.stderr
        try:
            with programs.tied(server.pid):
                with server.stdin:
                    server.stdin.write(json.dumps(settings, ensure_ascii=False, indent=1).encode())
                line = ""
                while not is_over():
                    if not select.select([server.stderr], [], [], _BETWEEN_LOOKS)[0]:
                        continue
                    last, line = line, os.fsdecode(server.stderr.readline())
                    if not line:
                        return last.rpartition("] ")[2].strip()
                    found = re.search(r"Listening for client connections on \S+:(\d+)", line)
                    if found:
                        on_listening(int(found[1]))
                return None
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(_ENDING_TAKES)
            server.kill()


def fingerprint(home: Home) -> str:
    """That of the hub's certificate, which is made on first use and then kept."""
    path = _certificate_file(home)
    if not os.path.exists(path):
        with tempfile.NamedTemporaryFile(dir=os.path.dirname(path), buffering=0) as draft:
            draft.write(_new_certificate())
            os.fsync(draft)
            with suppress(FileExistsError):
                os.link(draft.name, path)
        sync_folder(os.path.dirname(path))
    try:
        certificate = x509.load_pem_x509_certificate(Path(path).read_bytes())
    except ValueError:
        raise Invalid(
            f"The hub's certificate, {path}, is damaged. Restore it, or else delete it and link "
            "each machine again with the new --pin."
        ) from None
    return f"sha256:{certificate.fingerprint(SHA256()).hex()}"


def _certificate_file(home: Home) -> str:
    """It has the key too. It is not with the streams, so that it outlasts their deletion."""
    return os.path.join(home.folder(tokens.FOLDER), "hub.pem")


def _new_certificate() -> bytes:
    """Machines know it by its fingerprint, so it names no host and never expires."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "swarm hub")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.now(UTC),
        not_valid_after=datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC),
    ).sign(key, SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret + certificate.public_bytes(Encoding.PEM)
