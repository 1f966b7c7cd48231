"""Running `nats-server` as a hub, and the certificate by which other machines know it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from swarm_bus.errors import Invalid, NotFound, TransportError
from swarm_bus.store import tokens
from swarm_bus.system import programs
from swarm_bus.system.paths import Home, sync_folder
from swarm_bus.util.network import is_loopback

PROGRAM = "nats-server"
_USUAL_FOLDER = "/usr/sbin"  # Debian's, which is not on a user's PATH
_HANDSHAKE_TAKES = 10  # seconds at most. The server's default is too short for a slow network.


def run(home: Home, host: str, port: int, token: str, ready: Callable[[int], None]) -> None:
    """Serve until interrupted. `ready` is told the port."""
    program = shutil.which(PROGRAM) or shutil.which(PROGRAM, path=_USUAL_FOLDER)
    if not program:
        raise NotFound(
            f"{PROGRAM} is missing. Get it with `sudo apt install {PROGRAM}` "
            f"or `brew install {PROGRAM}`."
        )
    folder = home.folder("hub")
    settings = {
        "host": host,
        "port": port or -1,
        "authorization": {"token": token},
        "jetstream": {"store_dir": folder},
    }
    if not is_loopback(host):
        fingerprint(home)
        settings["tls"] = {
            "cert_file": _certificate_file(home),
            "key_file": _certificate_file(home),
            "timeout": _HANDSHAKE_TAKES,
        }
    # The file has no name, so no token is left behind however this ends.
    with tempfile.TemporaryFile("w", encoding="utf-8", dir=folder) as file:
        file.write(json.dumps(settings, ensure_ascii=False, indent=1))
        file.seek(0)
        argv = [program, "--config", f"/dev/fd/{file.fileno()}"]
        with subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=[file.fileno()]
        ) as server:
            try:
                with programs.tied(server.pid):
                    last_words = _follow(server, ready)
            finally:
                server.terminate()
    if server.returncode:
        raise TransportError(f"{PROGRAM} has ended: {last_words.replace(token, '…')}")


def _follow(server: subprocess.Popen[bytes], ready: Callable[[int], None]) -> str:
    """Read its log to the end, and return the last line."""
    line = ""
    for line in map(os.fsdecode, server.stderr or ()):
        listening = re.search(r"Listening for client connections on \S+:(\d+)", line)
        if listening:
            ready(int(listening[1]))
    server.wait()
    return line.rpartition("] ")[2].strip()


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
