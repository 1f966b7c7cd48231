#!/bin/sh
# swarm's hook for agent hosts: hook.sh HOST EVENT, with the host's JSON on stdin.
# `swarm install` writes this file. Once you change it, swarm no longer updates it.
#
# It runs for every prompt and tool call of every session, so it starts Python only when marker
# files say that there is something to do. Whatever goes wrong, it exits 0.

python=@PYTHON@
imports=@IMPORTS@
home=@HOME@

# What is particular to the host.
session_key=@SESSION_KEY@
launch_mark=@LAUNCH_MARK@
subagent_mark=@SUBAGENT_MARK@
question_mark=@QUESTION_MARK@
@SLEEPING@

host=$1 event=$2
home=${SWARM_HOME:-$home}
input=$(cat)

exists() { [ -e "$1" ]; } # given a pattern, asks after its first match
blank() { [ ! -L "$1" ] && [ ! -s "$1" ] && { [ -f "$1" ] || [ ! -e "$1" ]; }; }

# The id is near the start. Cutting the input short first keeps a large one cheap.
session=$input
[ "${#input}" -lt 4000 ] || session=$(printf '%.2000s' "$input")
start=$session
case $session in *"$session_key"*) ;; *) exit 0 ;; esac
session=${session#*"$session_key"}
session=${session#*\"}
session=${session%%\"*}
case $session in '' | *[!A-Za-z0-9_-]*) exit 0 ;; esac
marker=$home/sessions/$host.$session

if [ "$event" = enter ]; then # a prompt, which is a start if its session is new to swarm
    exists "$marker" && exit 0
    event=start
fi

shortcut=$event
if exists "$marker"; then
    true
elif exists "$home/sessions/$host.unknown"; then
    shortcut= # this may be the session of a member that was not told its id
else
    # Only a member's session under a new id, or a spawned agent's first, can be of interest.
    [ "$event" = start ] || exit 0
    case $input in
    *"$launch_mark"*) [ -n "${SWARM_AGENT_NAME-}" ] || exit 0 ;;
    *) [ -n "${SWARM_AGENT_NAME-}" ] || exists "$home/sessions/$host".* || exit 0 ;;
    esac
fi

case $shortcut in
prompt)
    # Whoever typed this prompt may have left the answer. Python then catches up in the background.
    if { read -r mark && read -r answer; } 2>/dev/null <"$marker.answer"; then
        case $input in *"$mark"*)
            printf '%s\n' "$answer"
            true 2>/dev/null >"$marker" >"$marker.answer"
            event=answered
            ;;
        esac
    fi
    ;;
tool)
    true 2>/dev/null >"$marker" # the new time stamp shows that any dialog has closed
    case $start in *"$question_mark"*) asks=$question_mark ;; *) asks= ;; esac
    [ -n "$asks" ] || exists "$marker".mail.* || exit 0
    ;;
edit)
    # The time stamp of the leases file is when the last lease ends. swarm keeps nothing in these
    # two files, so one that is not blank is the user's. A run in tabs hears of every edit.
    if ! exists "$marker.edits" && blank "$home/leases" && blank "$home/now"; then
        true 2>/dev/null >"$home/now"
        # shellcheck disable=SC3013
        [ "$home/leases" -nt "$home/now" ] || exit 0
    fi
    ;;
shell)
    case $input in *"$subagent_mark"*swarm*) ;; *) exit 0 ;; esac
    ;;
wait)
    # Sleeps in the background until swarm rings, and then has the host start a turn.
    may_sleep || exit 0
    waiter=$home/sessions/waiter.$host_pid # by process, so that it outlasts /clear
    {
        read -r earlier <"$waiter.pid" && kill -0 "$earlier" && exit 0
        [ -p "$waiter.bell" ] || mkfifo "$waiter.bell" || exit 0
        echo $$ >"$waiter.pid"
        read -r order <>"$waiter.bell" && [ -z "$order" ] || exit 0
        rm -f "$waiter.pid"
    } 2>/dev/null
    wake_with '[SWARM] New mail. If none is attached, run `swarm inbox`.'
    exit 0
    ;;
esac

umask 077
log=$home/swarm.log
{ true >>"$log"; } 2>/dev/null || log=/dev/null
main='import gc, sys
gc.disable()  # it lives for moments, and importing makes no garbage
sys.path += sys.argv.pop(1).split(":")
from swarm_bus.hook import main
main()'
run() { printf %s "$input" | "$python" -I -S -c "$main" "$imports" "$home" "$host" "$event"; }
if [ "$event" = answered ]; then
    (exec >/dev/null 2>>"$log" && sleep 0.1 && run) & # the agent needs the processor first
else
    run 2>>"$log"
fi
exit 0
