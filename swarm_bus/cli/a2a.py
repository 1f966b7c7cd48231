"""Commands for A2A agents elsewhere."""

import click

from swarm_bus.cli.output import report, table
from swarm_bus.cli.parser import (
    command,
    complete_member,
    insecure_option,
    listening_options,
    open_bus,
)
from swarm_bus.model import State

token_option = click.option(
    "--token-env", metavar="VAR", help="The environment variable that holds the bearer token."
)


@command()
@click.argument("url")
@token_option
@insecure_option
def discover(url: str, token_env: str | None, insecure: bool) -> None:
    """Show the card of the A2A agent at a URL."""
    card = open_bus().discover(url, token_env=token_env, insecure=insecure)
    rows = [
        ("Name", card.name),
        ("Description", card.description),
        ("Protocol", card.protocol),
        ("Endpoint", card.url),
        ("Skills", ", ".join(card.skills)),
    ]
    report(card, table(rows))


@command("register-a2a")
@click.argument("name")
@click.option("--endpoint", metavar="URL", required=True, help="Its base URL, or its card's.")
@click.option("--description", metavar="TEXT", help="By default, the one on its card.")
@token_option
@insecure_option
def register_a2a(
    name: str, endpoint: str, description: str | None, token_env: str | None, insecure: bool
) -> None:
    """Make an A2A agent a member.

    Registering again keeps its token, but deletes it if the scheme, host or port changes.
    """
    member = open_bus().register_a2a(
        name, endpoint, description=description, token_env=token_env, insecure=insecure
    )
    text = f'Registered "{member.name}" in swarm "{member.swarm}" at {member.url}'
    if member.state is not State.IDLE:
        text += "\nIt does not answer now. Mail for it will wait."
    report(member, text)


@command("unregister-a2a")
@click.argument("name", shell_complete=complete_member)
def unregister_a2a(name: str) -> None:
    """Remove an A2A member, and forget its token."""
    text = f'Unregistered "{name}"'
    if open_bus().unregister_a2a(name):
        text += "\nDeleted swarm's copy of its token."
    report({"name": name}, text)


@command()
@listening_options(default_port=8790)
@token_option
@click.option("--public-url", metavar="URL", help="The address that callers use, behind a proxy.")
@insecure_option
def serve(
    host: str, port: int, token_env: str | None, public_url: str | None, insecure: bool
) -> None:
    """Offer each member as an A2A agent.

    With --swarm, only the members of that swarm are offered. Without --token-env, a token is
    generated and kept in the state folder.
    """
    from swarm_bus.a2a import server

    def announce(url: str, swarm: str | None, token: str) -> None:
        whose = f'swarm "{swarm}"' if swarm else "every swarm"
        text = (
            f"Serving the members of {whose} at {url}/agents/{swarm or 'SWARM'}/NAME/\n"
            f"The bearer token is in {token}"
        )
        report({"url": url, "swarm": swarm, "token_in": token}, text)

    swarm = click.get_current_context().meta.get("swarm")
    server.serve(host, port, token_env, public_url, announce, swarm=swarm, insecure=insecure)
