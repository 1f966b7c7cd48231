"""An ACP agent has one command line, which is its row's, and none for a terminal."""

from swarm_bus.errors import Invalid
from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options


class Commands(BaseCommands):
    def interactive(self, options: Options) -> CommandLine:
        raise Invalid("An ACP agent has no tab. Start it with --terminal none.")
