"""`swarm hub`, and reaching other servers."""

import base64
import json
import signal
import subprocess

import nkeys
import pytest
from nacl.signing import SigningKey

from swarm_bus.cluster import hub as nats_server
from swarm_bus.errors import Conflict, Invalid, NotFound, TransportError
from tests.support import need, wait_for
from tests.support.hubs import SEARCH_PATH, TOKEN, Machine, Server
from tests.support.ports import free_port


@pytest.fixture
def program(world):
    (world.bin / "nats-server").symlink_to(need("nats-server", SEARCH_PATH))


def exchange(world, url, **options):
    one, two = (Machine(world, name) for name in ("one", "two"))
    for machine in (one, two):
        machine.bus().links.link(url, **options)
    alice, bob = one.member("Alice"), two.member("Bob")
    bob.send("Alice", "hello")
    assert alice.inbox(wait=30)[0].body == "hello"
    assert alice.whoami().machine != bob.whoami().machine


def test_the_lines_that_the_hub_prints_link_a_machine_and_no_token_leaks(world, program):
    hub = world.start("swarm", "hub", "--port", "0")
    _, export, link, _ = (hub.stdout.readline() for _ in range(4))
    done = world.run("sh", "-ec", f"{export}{link}swarm links")
    assert (done.stderr, "connected" in done.stdout) == ("", True)
    assert "already" in world.swarm("hub", "--port", "0", code=1)

    token = (world.state / "tokens/hub").read_text().strip()
    assert token not in export + link + done.stdout
    assert world.processes(token) == []
    holders = world.state_files_with(token)
    assert {(path.parent.name, path.stat().st_mode & 0o777) for path in holders} == {
        ("tokens", 0o600)
    }

    hub.send_signal(signal.SIGTERM)
    assert (hub.wait(), world.processes("nats-server")) == (0, [])


def test_a_killed_hub_takes_its_server_with_it(world, program):
    hub = world.start("swarm", "hub", "--port", "0")
    assert "The hub is at" in hub.stdout.readline()
    hub.kill()
    wait_for(lambda: not world.processes())


@pytest.mark.parametrize("token", ['1 "two" \\ $HOME #', "12k"])
def test_a_token_is_text(world, program, token):
    world.env["OWN"] = token
    hub = world.start("swarm", "hub", "--port", "0", "--token-env", "OWN", "--json")
    exchange(world, json.loads(hub.stdout.readline())["url"], token_env="OWN")


def test_a_hub_that_cannot_start_says_why(world, program, hub, monkeypatch):
    assert "address already in use" in world.swarm("hub", "--port", hub.port, code=1)
    monkeypatch.setattr(nats_server, "PROGRAM", "no-nats-server")
    with pytest.raises(NotFound, match="brew install"):
        world.bus().links.run_hub("127.0.0.1", 0, None, print)


def test_a_link_that_cannot_be_made_stores_nothing(world, hub, laptop):
    new = Machine(world, "new")
    new.env["WRONG"] = "guess"
    links = new.bus().links
    right = {"token_env": "HUB_TOKEN"}
    for error, why, url, options in [
        (TransportError, "refuses the token", hub.url, {"token_env": "WRONG"}),
        (TransportError, "wants some", hub.url, {}),
        (TransportError, "nothing is listening", f"127.0.0.1:{free_port()}", {}),
        (TransportError, "JetStream is off", Server(world, jetstream=None).url, right),
        (TransportError, "offers no TLS", hub.url.replace("nats:", "tls:"), right),
        (Invalid, "Keep secrets out", f"nats://{TOKEN}@127.0.0.1:{hub.port}", {}),
        (Invalid, "nats://HOST", "http://127.0.0.1", {}),
        (Invalid, "nats://HOST", "127.0.0.1:port", {}),
        (NotFound, "path of a file", hub.url, {"creds": "missing"}),
        (Conflict, "Another machine", hub.url, {"machine": "Laptop", **right}),
    ]:
        with pytest.raises(error, match=why) as refusal:
            links.link(url, **options)
        assert TOKEN not in str(refusal.value)
    assert links.list() == []
    assert {path.name for path in new.state.glob("tokens/*")} <= {"machine"}


def test_linking_again_changes_the_way_to_the_hub(hub, laptop, alice, bob):
    hub.kill()
    hub.settings["authorization"] = {"token": "new"}
    hub.start()
    wait_for(lambda: "refuses the token" in (laptop.standing().trouble or ""))
    laptop.env["HUB_TOKEN"] = "new"
    assert laptop.link(hub, trust=True).standing()[4:6] == (True, True)
    assert len(list(laptop.state.glob("tokens/*"))) == 2
    wait_for(lambda: len(laptop.workers()) == 1)


def test_tls(world):
    key, certificate = world.root / "key.pem", world.root / "certificate.pem"
    request = "req -x509 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1 -newkey rsa:2048"
    argv = [need("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    hub = Server(world, tls={"cert_file": str(certificate), "key_file": str(key)})
    url = hub.url.replace("nats:", "tls:")
    with pytest.raises(TransportError, match="certificate"):
        Machine(world, "wary").bus().links.link(url, token_env="HUB_TOKEN")
    exchange(world, url, token_env="HUB_TOKEN", ca=str(certificate))


def key_pair(role):
    return nkeys.from_seed(nkeys.encode_seed(bytes(SigningKey.generate()), role))


def jwt(issuer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    parties = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, {**parties, "nats": {"version": 2, **claims}}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


def test_a_credentials_file(world):
    operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
    system, team = (key_pair(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2))
    free = dict.fromkeys(["subs", "data", "payload"], -1)
    storage = dict.fromkeys(["conn", "mem_storage", "disk_storage", "streams", "consumer"], -1)
    hub = Server(
        world,
        authorization=None,
        operator=jwt(operator, operator, type="operator"),
        system_account=system.public_key.decode(),
        resolver="MEMORY",
        resolver_preload={
            system.public_key.decode(): jwt(operator, system, type="account", limits=free),
            team.public_key.decode(): jwt(operator, team, type="account", limits=free | storage),
        },
    )
    blocks = {
        "NATS USER JWT": jwt(team, user, type="user", **free),
        "USER NKEY SEED": user.seed.decode(),
    }
    text = "".join(
        f"-----BEGIN {name}-----\n{value}\n------END {name}------\n\n"
        for name, value in blocks.items()
    )
    creds = world.root / "my user.creds"
    creds.write_text("not credentials")
    with pytest.raises(Invalid, match="credentials file"):
        Machine(world, "one").bus().links.link(hub.url, creds=str(creds))
    creds.write_text("\ufeff" + text, newline="\r\n")
    exchange(world, hub.url, creds=str(creds))
