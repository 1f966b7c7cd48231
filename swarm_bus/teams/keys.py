"""The keys of each kind of table, with the types that their values may have."""

from collections.abc import Mapping

MAX_MEMBERS = 1000
Shapes = Mapping[str, tuple[type, ...]]

_TEXT = (str,)
_SWITCH = (bool,)
_NUMBER = (int,)
_LIST = (list,)
_TABLE = (dict,)
_TEXT_OR_LIST = (str, list)

SETTINGS = {"max_tokens": _NUMBER, "max_tasks": _NUMBER, "coordination": _TEXT, "topology": _TEXT}
RULES = {"base": _TEXT, "setup": _TEXT, "check": _TEXT, "check_timeout": _TEXT}
TOP: Shapes = {
    "name": _TEXT,
    "description": _TEXT,
    "prompt": _TEXT,
    "entry": _TEXT,
    "personas": _TABLE,
    "agents": _LIST,
    **SETTINGS,
    **RULES,
}
LOCAL: Shapes = {
    "prompt": _TEXT,
    "persona": _TEXT,
    "model": _TEXT,
    "read_only": _SWITCH,
    "command": _TEXT_OR_LIST,
    "cwd": _TEXT,
    "args": _LIST,
    "allowed_tools": _LIST,
    "env": _TABLE,
    "worktree": _SWITCH,
    "autonomous": _SWITCH,
    "restart": _SWITCH,
    "channels": _LIST,
    "skills": _LIST,
    "capacity": _NUMBER,
}
REMOTE: Shapes = {"endpoint": _TEXT, "token_env": _TEXT, "insecure": _SWITCH}
MEMBER: Shapes = {
    "name": _TEXT,
    "agent": _TEXT_OR_LIST,
    "description": _TEXT,
    "reports_to": _TEXT,
    **LOCAL,
    **REMOTE,
}
