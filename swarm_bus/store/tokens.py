"""Bearer tokens. They live in private files of their own, and never in the database.

The folder may hold the user's files too. So an endpoint's token gets a random name, which its
member's row records, and no file is ever replaced.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from swarm_bus.errors import Invalid, suggest
from swarm_bus.model.agent import Agent, Mode
from swarm_bus.system import log
from swarm_bus.system.paths import Home

FOLDER = "tokens"
_LONGEST_WORD = 12
_MOST_DIGITS = 2
_MOST_BYTES = 16_384


def from_variable(env: Mapping[str, str], variable: str) -> str:
    if variable not in env:
        raise _not_set(env, variable)
    return _valid(env[variable], f"The variable {variable}")


def _not_set(env: Mapping[str, str], variable: str) -> Invalid:
    """It is easy to pass the token itself by mistake, so only what is surely a name is echoed."""
    name = variable.removeprefix("$")
    hint = suggest(name, env) or " Export it, and give its name without $."
    if _reads_as_a_name(name) and name not in map(str.strip, env.values()):
        return Invalid(f"The token's variable {variable} is not set.{hint}")
    return Invalid(f"The token's variable is not set (not shown, as it may be the token).{hint}")


def _reads_as_a_name(text: str) -> bool:
    """Whether the text is like A2A_TOKEN: short words in capitals, with hardly a digit."""
    words = text.split("_")
    digits = sum(map(str.isdigit, text))
    return (
        text.isascii()
        and text.isidentifier()
        and text.isupper()
        and max(map(len, words)) <= _LONGEST_WORD
        and digits <= (_MOST_DIGITS if len(words) > 1 else 0)
    )


def _valid(text: str, source: str) -> str:
    token = text.strip()
    if not token:
        raise Invalid(f"{source} is empty. Put the token in it.")
    if not (token.isascii() and token.isprintable()):
        raise Invalid(f"{source} has characters that a header cannot carry. Check it.")
    return token


def own(home: Home, purpose: str) -> tuple[str, str]:
    """A secret of swarm's own making, as 32 bytes in hex, and its file. It is made on first use."""
    path = os.path.join(home.folder(FOLDER), purpose)
    with suppress(FileExistsError):
        _create(path, os.urandom(32).hex())
    return _valid(_read(path), f"The token's file {path}"), path


def keep(home: Home, token: str | None) -> str:
    """Store an endpoint's token, if it has one. Returns the `token_file` for its member."""
    if not token:
        return ""
    name = f"endpoint-{os.urandom(8).hex()}"
    _create(os.path.join(home.folder(FOLDER), name), token)
    return name


def kept(home: Home, token_file: str) -> str | None:
    """What `keep` has stored."""
    return _read(home.file(FOLDER, token_file)).strip() if token_file else None


def every(home: Home) -> Iterator[str]:
    """What is in each file of the folder that is small enough to be a token."""
    with suppress(FileNotFoundError), os.scandir(home.file(FOLDER)) as files:
        for file in files:
            with suppress(OSError):
                if file.is_file() and file.stat().st_size <= _MOST_BYTES:
                    yield _read(file.path)


def discard(home: Home, token_file: str) -> None:
    """Delete what `keep` has stored."""
    if token_file:
        with suppress(FileNotFoundError):
            os.unlink(home.file(FOLDER, token_file))


def load(home: Home, agent: Agent) -> str | None:
    path = _path(home, agent)
    try:
        return _read(path).strip() if path else None
    except FileNotFoundError:
        return None


def forget(home: Home, agent: Agent) -> bool:
    """Delete the token of a member that is about to go, and return whether there was one."""
    path = _path(home, agent)
    if not path:
        return False
    try:
        os.unlink(path)
    except FileNotFoundError:
        return False
    log.write(home, f"deleted the token of {agent.swarm}/{agent.name}: {path}")
    return True


def _path(home: Home, agent: Agent) -> str | None:
    if agent.binding.mode is not Mode.A2A or agent.left_at:
        return None
    name = agent.binding.token_file
    return home.file(FOLDER, name) if name else None


def _create(path: str, token: str) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(f"{token}\n")


def _read(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()
