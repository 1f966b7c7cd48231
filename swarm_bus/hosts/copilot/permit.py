"""The hook that stands in for allow rules: Copilot CLI's own cannot tell swarm's commands apart.

What it allows is not checked again, not even against the user's deny rules. So it knows only a
small part of the shell's language, in which nothing is expanded, and leaves the rest to the dialog.
"""

import json
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from swarm_bus.hosts.base.unasked import is_harmless, plain_commands
from swarm_bus.hosts.copilot import arguments_around, only_if

DENY_SHELL = "--deny-tool=shell"
_READ_ONLY = "read-only"
_CHECK = "check"
_REFUSAL = (
    "You are read-only. Use the tools that view and search, or plain calls of swarm, cat, ls and "
    "git status, diff, log, show or blame, on this folder and with no pipes."
)
_READERS = ("cat", "ls", "git status", "git diff", "git log", "git show", "git blame")


def hook_command(check: str | None = None, *, read_only: bool = False) -> str:
    """The shell code that runs this. Unless another line matters, only a call of swarm does."""
    from swarm_bus.system import programs

    if read_only:
        return shlex.join(programs.own(__name__, _READ_ONLY))
    if check:
        return only_if('"command":"', shlex.join(programs.own(__name__, _CHECK, check)))
    return only_if('"command":"swarm ', shlex.join(programs.own(__name__)))


def allows(request: Mapping[str, Any], argv: Sequence[str], *, read_only: bool) -> bool:
    """Whether a request may go unasked, in a Copilot CLI that has this command line."""
    match request:
        case {"toolName": "bash", "toolInput": {"command": str(line)}, "cwd": str(folder)}:
            commands = plain_commands(line.strip(" \t\n"))
            denied = _denied_programs(argv, read_only=read_only)
            return bool(commands) and all(
                denied.isdisjoint(("", words[0]))
                and (is_harmless(words) or (read_only and _only_reads(words, folder)))
                for words in commands
            )
    return False


def is_check(request: Mapping[str, Any], argv: Sequence[str], check: str) -> bool:
    """Whether a request is to run exactly the team's check, and the user denies no part of that."""
    match request:
        case {"toolName": "bash", "toolInput": {"command": str(line)}}:
            words = {"", *re.findall(r"[\w./-]+", check)}
            denied = _denied_programs(argv, read_only=False)
            return line.strip() == check.strip() and denied.isdisjoint(words)
    return False


def _only_reads(words: list[str], folder: str) -> bool:
    """Whether a command reads, and names nothing outside the folder."""
    is_reader = words[0] in _READERS or " ".join(words[:2]) in _READERS
    # These start git's options that write or read a file of their own, however they are shortened.
    has_file = any(re.match(r"--(ou|con|ignore-rev)|--o(=|$)|-\w*[OS]\S*/", word) for word in words)
    top = os.path.realpath(folder)
    paths = [os.path.realpath(os.path.join(top, word)) for word in words[1:]]
    return is_reader and not has_file and os.path.commonpath([top, *paths]) == top


def _denied_programs(argv: Sequence[str], *, read_only: bool) -> set[str]:
    """Those that the user's own --deny-tool names, where "" stands for all."""
    words = list(argv)
    if read_only and DENY_SHELL in words:
        words.remove(DENY_SHELL)
    denied = set()
    flag = ""
    for word in words:
        if word.startswith("-"):
            flag = word.partition("=")[0]
        if flag == "--deny-tool":
            denied.update(re.findall(r"(?i)\bshell\b(?:\(\s*([\w./-]*))?", word))
    return denied


def main() -> None:
    read_only = sys.argv[1:] == [_READ_ONLY]
    check = sys.argv[2] if sys.argv[1:2] == [_CHECK] else None
    request, argv = json.load(sys.stdin.buffer), arguments_around()
    if allows(request, argv, read_only=read_only) or (check and is_check(request, argv, check)):
        sys.stdout.write(json.dumps({"behavior": "allow"}))
    elif read_only:
        sys.stdout.write(json.dumps({"behavior": "deny", "message": _REFUSAL}))


if __name__ == "__main__":
    main()
