"""Stand-ins for the wrappers that the Cmux app puts first on the PATH of each of its tabs."""

import os
import shlex

# Like the real one, it takes any word that it does not know as a subcommand for a prompt.
_ADDS_FLAG = """
case ${1-} in --version | app-server) exec "$real" "$@" ;; esac
[ -n "${CMUX_SURFACE_ID-}" ] && [ "${CMUX_CODEX_HOOKS_DISABLED-}" != 1 ] || exec "$real" "$@"
exec "$real" --dangerously-bypass-hook-trust "$@"
"""
# Like the real one, it drops a key that it is not told to keep, and adds a hook for permissions.
_DROPS_KEY = """
case ${CMUX_PRESERVE_CLAUDE_AUTH_SELECTION_ENV-},${CMUX_PRESERVE_CLAUDE_AUTH_SELECTION_ENV_KEYS-} in
1, | 1,*ANTHROPIC_API_KEY*) ;;
*) unset ANTHROPIC_API_KEY ;;
esac
[ "$1" = --version ] || [ "${CMUX_CLAUDE_HOOKS_DISABLED-}" = 1 ] || touch "$TEST_WORLD/cmux-hooks"
exec "$real" "$@"
"""


def use_cmux_shims(world):
    """Wrap `claude` and `codex`, whether or not they are installed."""
    folder = world.root / "cmux-cli-shims" / "surface"
    folder.mkdir(parents=True)
    for name, launch in (("claude", _DROPS_KEY), ("codex", _ADDS_FLAG)):
        missing = f'{{ echo "Error: {name} not found in PATH" >&2; exit 127; }}'
        find = f"real=$(PATH={shlex.quote(world.env['PATH'])}; command -v {name}) || {missing}"
        (folder / name).write_text(f"#!/bin/sh\n{find}\n{launch}\n")
        (folder / name).chmod(0o755)
    world.env |= {"PATH": f"{folder}:{world.env['PATH']}", "CMUX_SURFACE_ID": "surface"}
    (world.home / ".bash_profile").write_text(f"export PATH={shlex.quote(world.env['PATH'])}\n")
    os.environ.update(world.env)
