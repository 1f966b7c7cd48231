"""A hub's certificate, `--pin`, and where a token may go without TLS."""

import json
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from swarm_bus.cluster import connection
from swarm_bus.errors import Invalid, TransportError
from tests.support import need, wait_for
from tests.support.hubs import SEARCH_PATH, TOKEN, Machine, Server

FAR = "192.0.2.1"  # an address only in a network that the test makes
OTHER_PIN = "ab" * 32


@pytest.fixture
def certificate(world):
    """The file and the fingerprint that `swarm hub` would use."""
    return str(world.state / "tokens/hub.pem"), world.bus().links.hub_pin()


@pytest.fixture
def tls_hub(world, certificate):
    return Server(world, tls={"cert_file": certificate[0], "key_file": certificate[0]})


@pytest.fixture
def inside(world):
    """The words that run a command in a network of its own, where FAR is an address."""
    if sys.platform != "linux":
        pytest.skip("only Linux has network namespaces")
    for program in ("nats-server", "ip"):
        (world.bin / program).symlink_to(need(program, SEARCH_PATH))
    script = f"ip link set lo up && ip address add {FAR}/32 dev lo && echo up && exec sleep 600"
    holder = world.start(need("unshare"), "--map-root-user", "--net", "sh", "-c", script)
    assert holder.stdout.readline() == "up\n"
    return need("nsenter"), f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"


def test_a_hub_that_others_can_reach_speaks_only_tls_and_keeps_its_pin(world, inside):
    world.env["HUB_TOKEN"] = TOKEN

    def start():
        argv = "swarm", "hub", "--host", "0.0.0.0", "--token-env", "HUB_TOKEN", "--json"
        hub = world.start(*inside, *argv)
        return hub, json.loads(hub.stdout.readline())

    hub, said = start()
    assert said["url"] == f"tls://{socket.gethostname()}:4222"
    assert said["command"].endswith(f"--pin {said['pin']}")
    assert (world.state / "tokens/hub.pem").stat().st_mode & 0o777 == 0o600

    line = said["command"].replace(said["url"], f"tls://{FAR}")
    assert "Linked" in world.run(*inside, "sh", "-c", line).stdout
    unpinned = world.run(*inside, "swarm", "link", FAR, "--token-env", "HUB_TOKEN", "--insecure")
    assert "not trusted" in unpinned.stderr
    assert "--pin" in unpinned.stderr

    hub.terminate()
    hub.wait()
    wait_for(lambda: not world.bus().links.list()[0].connected)
    assert start()[1] == said
    wait_for(lambda: world.bus().links.list()[0].connected)


def test_a_token_crosses_the_network_in_the_clear_only_if_the_user_says_so(world, inside):
    world.env["HUB_TOKEN"] = TOKEN
    log = world.root / "log"
    log.touch()
    options = "--jetstream", "--store_dir", world.root / "nats", "--auth", TOKEN, "-V", "--log", log
    world.start(*inside, "nats-server", "--addr", FAR, *options)
    wait_for(lambda: "Server is ready" in log.read_text())
    link = *inside, "swarm", "link", f"nats://{FAR}", "--token-env", "HUB_TOKEN"

    refused = world.run(*link)
    assert (refused.returncode, "--insecure" in refused.stderr) == (1, True)
    assert "CONNECT" not in log.read_text()
    assert "Linked" in world.run(*link, "--insecure").stdout
    assert "CONNECT" in log.read_text()


def test_a_server_that_a_cluster_names_needs_tls_as_well():
    tunnel = connection.HubAccess("nats://127.0.0.1:4222", TOKEN)
    assert not tunnel.would_expose_secret(tunnel.url)
    assert tunnel.would_expose_secret(f"nats://{FAR}:4222")


def test_linking_over_tls_prints_no_warning(world, tls_hub, certificate):
    argv = "link", tls_hub.url, "--pin", certificate[1], "--token-env", "HUB_TOKEN"
    done = world.run("swarm", *argv, env=Machine(world, "one").env)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_pin_holds_under_any_host_name_and_as_openssl_prints_it(world, tls_hub, certificate):
    file, pin = certificate
    argv = need("openssl"), "x509", "-noout", "-fingerprint", "-sha256", "-in", file
    pasted = subprocess.run(argv, check=True, capture_output=True, text=True).stdout
    alice = Machine(world, "one").link(tls_hub, pin=pin).member("Alice")
    tls_hub.url = f"localhost:{tls_hub.port}"
    Machine(world, "two").link(tls_hub, pin=pasted).member("Bob").send("Alice", "hello")
    assert alice.inbox(wait=30)[0].body == "hello"


def test_a_fingerprint_has_one_spelling():
    pairs = ["AB"] * 32
    for pasted in (
        f" sha256:{OTHER_PIN}\n",
        f"SHA-256: {' '.join(pairs)}",
        f"SHA256 Fingerprint={':'.join(pairs)}",
    ):
        assert connection.valid_pin(pasted) == OTHER_PIN
    for wrong in ("", "sha256:", OTHER_PIN[:40], OTHER_PIN + "ab", "z" * 64):
        with pytest.raises(Invalid, match="64 hex digits"):
            connection.valid_pin(wrong)


@pytest.mark.parametrize(
    ("has_tls", "why"), [(True, "not the pinned one.*swarm hub"), (False, "offers no TLS")]
)
def test_another_server_is_told_nothing(world, certificate, has_tls, why):
    """It is a stand-in, which can tell all that it was sent."""
    heard = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate[0])

    def serve():
        peer, _ = listener.accept()
        info = {"auth_required": True, "tls_required": has_tls}
        peer.sendall(f"INFO {json.dumps(info)}\r\n".encode())
        with suppress(OSError):
            peer = context.wrap_socket(peer, server_side=True) if has_tls else peer
            heard.append(peer.recv(4096))
        peer.close()

    machine = Machine(world, "wary")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        url = f"127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(TransportError, match=why):
            machine.bus().links.link(url, token_env="HUB_TOKEN", pin=OTHER_PIN, insecure=True)
        thread.join(20)
    assert not thread.is_alive()
    assert not any(heard)
    assert machine.bus().links.list() == []


def test_a_hub_with_a_new_certificate_is_refused_until_it_is_pinned(world, tls_hub, certificate):
    file, pin = certificate
    machine = Machine(world, "one").link(tls_hub, pin=pin)
    with pytest.raises(Invalid, match="only one"):
        machine.link(tls_hub, pin=pin, ca=file)
    tls_hub.kill()
    Path(file).write_text("half a")
    with pytest.raises(Invalid, match="damaged"):
        world.bus().links.hub_pin()
    Path(file).unlink()
    new_pin = world.bus().links.hub_pin()
    tls_hub.start()
    wait_for(lambda: "not the pinned one" in (machine.standing().trouble or ""))
    assert machine.link(tls_hub, pin=new_pin).standing().connected
