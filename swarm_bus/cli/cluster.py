"""Commands for one swarm on several machines."""

import shlex
import socket
from contextlib import suppress
from textwrap import indent

import click

from swarm_bus.cli.output import clock, report, table
from swarm_bus.cli.parser import (
    command,
    insecure_option,
    interrupt_on_termination,
    listening_options,
    needing_extra,
    open_bus,
)
from swarm_bus.model import Link, Machine
from swarm_bus.util.network import is_loopback
from swarm_bus.util.text import plural

_VARIABLE = "SWARM_HUB_TOKEN"

token_option = click.option(
    "--token-env", metavar="VAR", help="The environment variable that holds the hub's token."
)


@command()
@listening_options(default_port=4222)
@token_option
def hub(host: str, port: int, token_env: str | None) -> None:
    """Run the server through which machines share a swarm.

    Without --token-env, a token is generated and kept in the state folder. With a --host that
    other machines can reach, it speaks only TLS, with a certificate of its own.
    """
    bus = open_bus()
    swarm = bus.swarm().name

    def announce(port: int, token_in: str) -> None:
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        address = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        pin = None if is_loopback(host) else bus.links.hub_pin()
        url = f"tls://{address}" if pin else f"nats://{address}"
        variable = token_env or _VARIABLE
        words = ["swarm", "link", url, "--swarm", swarm, "--token-env", variable]
        line = shlex.join([*words, "--pin", pin] if pin else words)
        lines = [f"The hub is at {url}. On each machine, this one too, run:"]
        if not token_env:
            lines.append(
                f'  export {variable}="$(cat {shlex.quote(token_in)})"   # or a copy of it'
            )
        lines.append(f"  {line}")
        if not pin:
            lines.append(
                f"Others reach it through a tunnel: ssh -N -L {port}:{host}:{port} THIS_HOST"
            )
        report({"url": url, "token_in": token_in, "pin": pin, "command": line}, "\n".join(lines))

    interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        bus.links.run_hub(host, port, token_env, announce)


@command()
@click.argument("url")
@token_option
@click.option("--creds", metavar="FILE", help="A NATS credentials file.")
@click.option("--ca", metavar="FILE", help="Use TLS, and trust this certificate authority.")
@click.option("--pin", metavar="FINGERPRINT", help="Use TLS, and trust only this certificate.")
@insecure_option
@click.option("--machine", metavar="NAME", help="What to call this one. By default, its host name.")
@click.option(
    "--trust", is_flag=True, help="Show agents text from other machines as local text is."
)
def link(
    url: str,
    token_env: str | None,
    creds: str | None,
    ca: str | None,
    pin: str | None,
    insecure: bool,
    machine: str | None,
    trust: bool,
) -> None:
    """Share this swarm with other machines.

    URL is that of a hub, or of any NATS cluster. Run it again to change the address, the
    token, --pin or --trust.
    """
    with needing_extra("nats"):
        made = open_bus().links.link(
            url,
            token_env=token_env,
            creds=creds,
            ca=ca,
            pin=pin,
            insecure=insecure,
            machine=machine,
            trust=trust,
        )
    others = ", ".join(each.name for each in made.machines) or "none yet"
    text = (
        f'Linked swarm "{made.swarm}" to {made.url} as "{made.machine}". Other machines: {others}'
    )
    report(made, text)


@command()
@click.option("--force", is_flag=True, help="Do it even if the hub cannot be told.")
def unlink(force: bool) -> None:
    """Stop sharing this swarm. It keeps its mail, tasks and notes."""
    ended = open_bus().links.unlink(force=force)
    report(ended, f'Unlinked swarm "{ended.swarm}" from {ended.url}')


@command()
def links() -> None:
    """Show each linked swarm's hub and machines."""
    found = open_bus().links.list()
    report(found, "\n".join(map(_entry, found)) or "No swarm is linked. See `swarm help hub`.")


def _entry(link: Link) -> str:
    facts = [f"not connected ({link.trouble})" if link.trouble else "connected"]
    if link.trust:
        facts.append("trusted")
    if link.unsent:
        facts.append(f"{plural(link.unsent, 'record')} to send")
    if link.dropped:
        facts.append(f"{plural(link.dropped, 'bad record')} dropped (see swarm.log)")
    heading = f'Swarm "{link.swarm}" at {link.url}: {", ".join(facts)}'
    rows = [(link.machine, link.key[:16], "this machine", ""), *map(_row, link.machines)]
    return f"{heading}\n{indent(table(rows), '  ')}"


def _row(machine: Machine) -> tuple[str, str, str, str]:
    standing = "present" if machine.present else f"last seen {clock(machine.last_seen)}"
    if machine.behind:
        standing = "on an earlier release: upgrade it"
    return machine.name, machine.key[:16], standing, ", ".join(machine.members)
