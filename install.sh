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
mark=.made-by-swarm

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    echo "swarm needs Python 3.11 or later, or uv. Install one, then run this again." >&2
    exit 1
}

taken() { [ -e "$1" ] || [ -L "$1" ]; }

# Whether $venv is free, or an environment that this script began. The first release left no mark.
may_use_venv() {
    taken "$venv" || return 0
    [ -d "$venv" ] || return 1
    [ -n "$(ls -A "$venv")" ] || return 0
    [ ! -f "$venv/$mark" ] || return 0
    [ -f "$venv/pyvenv.cfg" ] && grep -qs swarm_bus "$venv/bin/swarm"
}

if ! may_use_venv; then
    echo "$venv is not swarm's, and is untouched. Move it away, then run this again." >&2
    exit 1
fi

echo "Installing swarm into $venv"
mkdir -p "$venv"
touch "$venv/$mark" # so that an install which is cut short can be run again
cd "$source" # the installers split a path with spaces, and have no trouble with a relative one
if command -v uv >/dev/null 2>&1; then
    uv venv --quiet --allow-existing --python '>=3.11' "$venv"
    uv pip install --quiet --python "$venv/bin/python" --compile-bytecode \
        --reinstall-package swarm-agent-bus -c requirements.lock '.[acp,nats,watch]'
else
    find_python
    "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        -c requirements.lock '.[acp,nats,watch]'
fi

mkdir -p "$bin"
if taken "$bin/swarm" && [ "$(readlink "$bin/swarm")" != "$venv/bin/swarm" ]; then
    aside=$bin/swarm.before number=1
    while taken "$aside"; do
        number=$((number + 1))
        aside=$bin/swarm.before.$number
    done
    mv "$bin/swarm" "$aside"
    echo "Moved the program that was at $bin/swarm to $aside"
fi
taken "$bin/swarm" || ln -s "$venv/bin/swarm" "$bin/swarm"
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
