#!/bin/sh
# Install swarm from this clone into an environment of its own. Run it again to upgrade.
set -eu

demo=
for argument in "$@"; do
    case $argument in
    --demo) demo=yes ;;
    *)
        echo "usage: ./install.sh [--demo]" >&2
        exit 2
        ;;
    esac
done

source=$(cd "$(dirname "$0")" && pwd)
venv=${XDG_DATA_HOME:-$HOME/.local/share}/swarm-agent-bus
bin=${XDG_BIN_HOME:-$HOME/.local/bin}

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    echo "swarm needs Python 3.11 or later, or uv. Install one, then run this again." >&2
    exit 1
}

echo "Installing swarm into $venv"
cd "$source" # the installers split a path with spaces, and have no trouble with a relative one
if command -v uv >/dev/null 2>&1; then
    uv venv --quiet --allow-existing --python '>=3.11' "$venv"
    uv pip install --quiet --python "$venv/bin/python" --compile-bytecode \
        --reinstall-package swarm-agent-bus -c requirements.lock '.[mcp,watch]'
else
    find_python
    "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        -c requirements.lock '.[mcp,watch]'
fi

mkdir -p "$bin"
if [ -e "$bin/swarm" ] && [ "$(readlink "$bin/swarm")" != "$venv/bin/swarm" ]; then
    mv "$bin/swarm" "$bin/swarm.before"
    echo "Moved the program that was at $bin/swarm to $bin/swarm.before"
fi
ln -sf "$venv/bin/swarm" "$bin/swarm"
echo "Installed $("$bin/swarm" --version) as $bin/swarm"

echo
status=0
"$bin/swarm" install || status=$?

if [ -n "$demo" ]; then
    echo
    "$bin/swarm" demo
fi

if [ "$(command -v swarm || true)" != "$bin/swarm" ]; then
    echo
    echo "To run it as \`swarm\`, add this to your shell's profile (~/.zprofile or ~/.profile):"
    echo "    export PATH=\"$bin:\$PATH\""
fi
exit "$status"
