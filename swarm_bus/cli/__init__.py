"""The `swarm` command: parse, call the bus, print."""

import gc
import os
import sys

from swarm_bus.errors import SwarmError


def main() -> None:
    gc.set_threshold(100_000)  # starting up makes many objects, and no garbage
    from swarm_bus.cli import express
    from swarm_bus.core.text import one_line

    try:
        if not express.run(sys.argv[1:]):
            from swarm_bus.cli.group import cli

            cli(prog_name="swarm")
    except SwarmError as error:
        print(one_line(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit("Aborted!")  # as click has it
    except OSError as error:
        print(one_line(f"{error.filename or 'swarm'}: {error.strerror or error}."), file=sys.stderr)
        os._exit(1)  # if stdout is what failed, the flush at a normal exit would fail again
    finally:
        gc.freeze()  # or the interpreter would search all of them for garbage as it exits
