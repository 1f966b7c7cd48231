"""Reading a command line: `swarm` itself, what its commands share, and the bus that they act on."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import pairwise
from typing import Any, TypeVar

import click

from swarm_bus import __version__
from swarm_bus.bus import Bus
from swarm_bus.errors import Invalid, SwarmError, how_to_add, suggest
from swarm_bus.operations import DAILY, OPERATIONS, SECTIONS, UNASKED
from swarm_bus.util import limits

F = TypeVar("F", bound=Callable[..., Any])

# Marks an argument as text while click parses the rest. No real argument can hold it.
_TEXT = "\0"
# The options whose value has spaces, or is a pattern, often enough that a shell may split it.
_EASILY_SPLIT = {"--body", "--option", "--reason", "--attach", "--file"}


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value is not None and value is not False:
        ctx.meta[str(option.name)] = value


def _shared(*names: str, **attributes: Any) -> Callable[[F], F]:
    """An option whose value goes to the context's `meta`, and not to the command's function."""
    return click.option(*names, expose_value=False, callback=_remember, **attributes)


def _scope_options(function: F) -> F:
    """The flags that work both before and after a command's name."""
    function = _shared("--json", is_flag=True, help="Print one JSON document.")(function)
    function = _shared("--as", "acting", metavar="NAME", help="Act as this member.")(function)
    return _shared("--swarm", "-s", metavar="NAME", help="The swarm to act in.")(function)


class _Commands(click.Group):
    """Loads a command's module only when it is used, and lists the commands by section."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(OPERATIONS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in OPERATIONS:
            return None
        module = import_module(f"{__package__}.{OPERATIONS[cmd_name].module}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in OPERATIONS and not ctx.resilient_parsing:
            deleting = {name for name, each in OPERATIONS.items() if each.deletes}
            ctx.fail(f"No such command {args[0]!r}.{suggest(args[0], OPERATIONS, never=deleting)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        every = {title: [each.name for each in rows] for title, rows in SECTIONS.items()}
        for title, names in (every if ctx.meta.get("all_commands") else DAILY).items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            rows = [(str(command.name), command.get_short_help_str(70)) for command in commands]
            with formatter.section(title):
                formatter.write_dl(rows)


@click.group(
    "swarm",
    cls=_Commands,
    invoke_without_command=True,
    epilog="`swarm help --all` lists every command. `swarm help COMMAND` explains one.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="swarm %(version)s")
@_scope_options
@click.pass_context
def cli(ctx: click.Context) -> None:
    """A message bus for coding agents."""
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


def command(name: str | None = None, **attributes: Any) -> Callable[[F], click.Command]:
    """Like `click.command`, with the flags that every command has."""

    def decorate(function: F) -> click.Command:
        made: click.Command = click.command(name, **attributes)(function)
        return _scope_options(made)

    return decorate


def open_bus() -> Bus:
    """The bus for this command, which acts for the process that ran it."""
    ctx = click.get_current_context()
    bus = Bus(
        swarm=ctx.meta.get("swarm"),
        name=ctx.meta.get("acting"),
        pid=os.getppid(),
        human_by_default=True,
        unasked=ctx.find_root().invoked_subcommand in UNASKED,
        with_cost=bool(ctx.meta.get("json")),  # no text shows a member's cost, but the report
    )
    return ctx.with_resource(bus)


def interrupt_on_termination() -> None:
    """Have a command that runs for long clear up after SIGTERM and SIGHUP, as after Ctrl-C."""
    import signal

    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) is signal.SIG_DFL:  # which under nohup it is not
            signal.signal(each, signal.default_int_handler)


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Around the import of an optional part: say how to install it, if it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        lack = f"This needs swarm's `{name}` extra, as {error.name} is missing."
        raise SwarmError(f"{lack} {how_to_add(name)}") from None


class WordsCommand(click.Command):
    """Ends in any number of words, among which the rest of an option's value must not be lost."""

    @property
    def valued_flags(self) -> set[str]:
        options = (param for param in self.params if isinstance(param, click.Option))
        return {flag for option in options if not option.is_flag for flag in option.opts}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = -sum(isinstance(each, click.Argument) and each.nargs == 1 for each in self.params)
        flag = ""
        rest = iter(args)
        for arg in rest:
            if arg.startswith("-") and arg != "-":
                flag = arg.partition("=")[0]
                if arg in self.valued_flags:
                    next(rest, None)
            elif flag in _EASILY_SPLIT and words > 0 and not ctx.resilient_parsing:
                problem = f"{flag} takes one argument, but another follows it."
                raise click.UsageError(f"{problem} {_remedy(flag)}", ctx)
            else:
                flag = ""
                words += 1
        return super().parse_args(ctx, args)


def _remedy(flag: str) -> str:
    if flag in ("--attach", "--file"):
        return "Quote a path that has spaces. --attach may be repeated, once for each file."
    return """Quote its text as one piece, and write an apostrophe in single quotes as '"'"'."""


class TextCommand(WordsCommand):
    """Takes an argument with whitespace in it, and all after `--`, as text and never as a flag.

    The exception is one like `--body=two words`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = self.valued_flags
        end = args.index("--") if "--" in args else len(args)
        marked = []
        for before, arg in pairwise(["", *args[:end]]):
            has_whitespace = arg.split() != [arg]
            is_option = arg.partition("=")[0] in valued & _EASILY_SPLIT
            is_text = has_whitespace and not is_option and before not in valued
            marked.append(_as_text(arg) if is_text else arg)
        marked += map(_as_text, args[end + 1 :])
        return super().parse_args(ctx, marked)


def _as_text(arg: str) -> str:
    return _TEXT + arg if arg.startswith("-") else arg


def text_options(function: F) -> F:
    """A message's text, as words or --file. `body_from` reads them."""
    file_help = "Read the text from a file. A lone - as TEXT reads it from stdin."
    function = click.option("--file", metavar="PATH", help=file_help)(function)
    return click.argument("text", nargs=-1)(function)


def attach_option(function: F) -> F:
    text = "Send a copy of this file, of up to 25 MiB. May be repeated."
    return click.option("--attach", metavar="PATH", multiple=True, help=text)(function)


insecure_option = click.option(
    "--insecure", is_flag=True, help="Let the token cross the network unencrypted."
)


def listening_options(default_port: int) -> Callable[[F], F]:
    """A server's --host and --port."""
    host = click.option(
        "--host", default="127.0.0.1", show_default=True, help="The address to listen on."
    )
    port = click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=default_port,
        show_default=True,
        help="0 picks a free one.",
    )
    return lambda function: host(port(function))


def joined(words: tuple[str, ...]) -> str:
    """The words that a `TextCommand` got, as one text."""
    return " ".join(word.removeprefix(_TEXT) for word in words)


def body_from(words: tuple[str, ...], file: str | None, what: str = "message") -> str:
    """A message's text, or another long one: from the words, a file or stdin."""
    if file is not None and words:
        raise click.UsageError("Give the text or --file, not both.")
    if file is None and words != ("-",):
        return joined(words)
    from_stdin = file is None or file == "-"
    source = "stdin" if from_stdin else os.path.expanduser(str(file))
    most = limits.MAX_BODY_BYTES + len("\ufeff".encode())
    try:
        with (
            open(sys.stdin.fileno(), "rb") if from_stdin else open_bus().open_file(source) as stream
        ):
            data = stream.read(most + 1)
        if len(data) > most:
            raise limits.oversized(what)
        return data.decode("utf-8" if from_stdin else "utf-8-sig")
    except OSError as error:
        raise Invalid(f"Cannot read {source}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise Invalid(f"{source} is not UTF-8 text. Convert it and try again.") from None


def duration(text: str) -> float:
    return _parsed(limits.seconds, text)


def long_duration(text: str) -> float:
    return _parsed(limits.long_seconds, text)


def _parsed(parse: Callable[[str], float], text: str) -> float:
    try:
        return parse(text)
    except Invalid as error:
        raise click.BadParameter(str(error)) from None


def number(text: str) -> int:
    """An id, with or without the # that it is shown with."""
    return int(click.IntRange(0, 2**63 - 1)(str(text).removeprefix("#")))


def complete_member(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    """For shell completion: the members whose names start so."""
    try:
        with Bus(swarm=ctx.meta.get("swarm")) as bus:
            names = bus.member_names()
    except SwarmError:
        return []
    return [name for name in names if name.casefold().startswith(start.casefold())]
