#!/bin/sh
# The hook of swarm's plugin for Claude Code: plugin.sh HOST EVENT, with the host's JSON on stdin.
#
# It hands over to hook.sh, as filled in by the `swarm` on the PATH. So the two always fit each other,
# whichever of the plugin and the command is newer.

host=$1 event=$2

pass() { exec cat >/dev/null; } # the host may still be writing
exists() { [ -e "$1" ]; }       # given a pattern, asks after its first match
give_up() {
    # Once a session, to both the user and the model.
    [ "$event" != start ] || printf '{"systemMessage": "%s", "hookSpecificOutput":
        {"hookEventName": "SessionStart", "additionalContext": "%s"}}\n' "$1" "$1"
    pass
}

how='Run ./install.sh in a clone of the swarm repository, and then restart Claude Code.'
swarm=$(command -v swarm) ||
    give_up "The swarm plugin needs the swarm command, which is not on the PATH. $how"

case ${OSTYPE-} in # which the sh of macOS sets
darwin*) data="$HOME/Library/Application Support" ;;
*) data=$HOME/.local/share ;;
esac
home=${SWARM_HOME:-${XDG_DATA_HOME:-$data}/swarm}
exists "$home/sessions/$host".* || [ -n "${SWARM_AGENT_NAME-}" ] || pass

# Where `swarm install` has a hook for the event, that one does the work.
folder=${CLAUDE_CONFIG_DIR:-$HOME/.claude}
if [ -x "$folder/swarm/hook.sh" ]; then
    grep -qs "swarm/hook\\.sh[\\\\\"']* $host ${event}[^a-z]" "$folder/settings.json" && pass
fi

script=${CLAUDE_PLUGIN_DATA:?}/scripts/$swarm.sh
# shellcheck disable=SC3013
if [ ! -s "$script" ] || [ "$swarm" -nt "$script" ]; then
    mkdir -p "${script%/*}"
    "$swarm" install --host "$host" --hook-script </dev/null >"$script.$$" 2>/dev/null
    if ! grep -qs swarm_bus "$script.$$"; then
        rm -f "$script.$$"
        give_up "The swarm command on the PATH is too old for the swarm plugin, or is broken. $how"
    fi
    mv -f "$script.$$" "$script"
fi
SWARM_HOME=$home exec sh "$script" "$host" "$event"
