"""The `swarm` command: parse, call the bus, print."""

import gc
import json
import os
import sys
from itertools import takewhile

from swarm_bus.errors import SwarmError


def main() -> None:
    gc.set_threshold(100_000)  # starting up makes many objects, and no garbage
    from swarm_bus.cli import quick_send

    try:
        if not quick_send.run(sys.argv[1:]):
            _run_with_click()
    except SwarmError as error:
        sys.exit(_complain(str(error), type(error).__name__, error.exit_code))
    except KeyboardInterrupt:
        sys.exit(_complain("Aborted!", "Aborted"))  # as click has it
    except OSError as error:
        status = _complain(f"{error.filename or 'swarm'}: {error.strerror or error}.", "OSError")
        os._exit(status)  # if stdout is what failed, the flush at a normal exit would fail again
    finally:
        gc.freeze()  # or the interpreter would search all of them for garbage as it exits


def _run_with_click() -> None:
    """For a person, click words its own errors."""
    import click

    from swarm_bus.cli.parser import cli

    try:
        cli(prog_name="swarm", standalone_mode=not _has_json_flag())
    except click.ClickException as error:
        sys.exit(_complain(error.format_message(), "UsageError", error.exit_code))
    except click.Abort:
        raise KeyboardInterrupt from None


def _complain(message: str, kind: str, exit_code: int = 1) -> int:
    """Print why the command failed as one line, and return the status to exit with."""
    from swarm_bus.util.text import one_line

    line = one_line(message)
    if _has_json_flag():
        line = json.dumps({"error": line, "type": kind, "exit_code": exit_code}, ensure_ascii=False)
    print(line, file=sys.stderr)
    return exit_code


def _has_json_flag() -> bool:
    """This holds even of a command line that cannot be parsed."""
    return "--json" in takewhile(lambda word: word != "--", sys.argv[1:])
