"""Which repository is meant, and the token that opens it."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from swarm_bus.errors import TransportError
from swarm_bus.system import programs
from swarm_bus.system.git import undirected
from swarm_bus.util.network import is_loopback
from swarm_bus.util.secrets import without_forge

GITHUB = "github.com"
_PATIENCE = 30
_PART = r"(?!\.\.?(?:/|$))[\w.~-]+"
_PATH = rf"(?a)(?P<prefix>(?:/{_PART})*)/(?P<repo>{_PART}/{_PART})"
_HOST = r"(?a)(\w[\w.-]*|\[[\da-f:]+\])(:\d{1,5})?"
_HELPER = '!f() { echo username=x-access-token; echo "password=$SWARM_FORGE_TOKEN"; }; f'


class Refused(TransportError):
    """Something that will not pass by itself. `status` is HTTP's, or 0."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Access:
    """A repository on a forge, and the means to use it."""

    kind: str
    site: str
    repo: str
    remote: str
    """What git fetches from and pushes to: `origin`, or an address."""
    token: str = field(repr=False)

    def __post_init__(self) -> None:
        site = urlsplit(self.site)
        if site.scheme != "https" and not is_loopback(site.hostname or ""):
            raise Refused(
                f"The token would travel to {site.netloc} unencrypted. Give origin an https:// "
                "address, or set GH_REPO to one."
            )
        if not re.fullmatch("[!-~]+", self.token):
            raise Refused(f"The token holds a space or an odd character. {self.how_to_log_in}")

    @property
    def url(self) -> str:
        """The repository's page."""
        return f"{self.site}/{self.repo}"

    @property
    def how_to_log_in(self) -> str:
        """The next step, when the token is no good."""
        return _how_to_log_in(self.kind, self.site)

    def git_env(self) -> dict[str, str]:
        """Variables with which git logs in to this site, and to no other, with the token.

        The user's own helpers are left out, since git would have them store the token. So are
        hooks, which would inherit it.
        """
        site = urlsplit(self.site)
        helper = f"credential.{site.scheme}://{site.netloc}.helper"
        settings = [(helper, ""), (helper, _HELPER)]
        settings += [("core.hooksPath", os.devnull), ("core.fsmonitor", "")]
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        env = {"SWARM_FORGE_TOKEN": self.token, "GIT_TERMINAL_PROMPT": "0"}
        if is_loopback(site.hostname or ""):  # a proxy would see the token
            exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            hosts = "*" if exempt == "*" else ",".join(filter(None, [site.hostname, exempt]))
            env |= {"no_proxy": hosts, "NO_PROXY": hosts}
        for index, (key, value) in enumerate(settings, first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | {"GIT_CONFIG_COUNT": str(first + len(settings))}


class _Place(NamedTuple):
    site: str
    repo: str

    def is_same_as(self, other: "_Place") -> bool:
        """Ports are left out, since a remote over ssh does not tell the web server's."""
        hosts = {urlsplit(each.site).hostname for each in (self, other)}
        return len(hosts) == 1 and self.repo.casefold() == other.repo.casefold()


def find(kind: str, folder: str | Path, env: Mapping[str, str]) -> Access:
    """The repository that GH_REPO names, or else the folder's `origin`. No request is made.

    The site that GITEA_SERVER_URL names is Gitea, whatever the team's `kind`. That is the way for a
    template, which must not ask the checkout's swarm.toml: a stranger could direct a token with it.
    """
    origin = _parse(_ask(env, "git", "-C", str(folder), "remote", "get-url", "origin"), env)
    named = env.get("GH_REPO")
    if named and named.count("/") == 1 and _is_named_gitea(origin, env):
        kind = "gitea"  # OWNER/NAME is then on origin's site
    place = _named(named, kind, origin, env) if named else origin
    if not place and named:
        raise Refused("GH_REPO names no repository. Set it to OWNER/NAME, or to its address.")
    if not place:
        raise Refused(
            f'{folder} has no remote "origin" on a forge. Add one with `git remote add origin '
            "ADDRESS`, or set GH_REPO."
        )
    if _is_named_gitea(place, env):
        kind = "gitea"
    token = _token(kind, place.site, env).strip()
    if not token:
        name, step = "Gitea" if kind == "gitea" else "GitHub", _how_to_log_in(kind, place.site)
        raise Refused(f"There is no token for {name} at {place.site}. {step}")
    is_origin = origin and origin.is_same_as(place)
    remote = "origin" if is_origin else f"{place.site}/{place.repo}.git"
    return Access(kind, place.site, place.repo, remote, token)


def _is_named_gitea(place: _Place | None, env: Mapping[str, str]) -> bool:
    named = env.get("GITEA_SERVER_URL", "").rstrip("/")
    return bool(place and place.site.casefold() == named.casefold())


def _named(name: str, kind: str, origin: _Place | None, env: Mapping[str, str]) -> _Place | None:
    """GH_REPO is OWNER/NAME, HOST/OWNER/NAME or an address."""
    if "://" in name or "@" in name:
        return _parse(name, env)
    if name.count("/") != 1:
        host, _, path = name.partition("/")
        return _place("", host, path)
    if origin and (kind == "gitea" or origin.repo.casefold() == name.casefold()):
        site = urlsplit(origin.site)
        return _place(site.scheme, site.netloc, f"{site.path}/{name}")
    return _place("", _chosen_host(env) or GITHUB, name) if kind == "github" else None


def _parse(address: str, env: Mapping[str, str]) -> _Place | None:
    """The place that a remote's address means. Any login in it is dropped."""
    if "://" not in address:
        found = re.fullmatch(r"(?:[^@/]+@)?([^:/]+):(.+)", address)
        return _place("", _behind_alias(found[1], env), found[2]) if found else None
    try:
        url = urlsplit(address)
    except ValueError:
        return None
    if url.scheme in ("http", "https"):
        return _place(url.scheme, url.netloc.rpartition("@")[2], url.path)
    return _place("", _behind_alias(url.hostname, env), url.path) if url.hostname else None


def _place(scheme: str, host: str, path: str) -> _Place | None:
    host = host.lower()
    found = re.fullmatch(_PATH, "/" + path.strip("/").removesuffix(".git"))
    if not found or not re.fullmatch(_HOST, host):
        return None
    if host in (GITHUB, f"www.{GITHUB}", f"ssh.{GITHUB}"):
        return None if found["prefix"] else _Place(f"https://{GITHUB}", found["repo"])
    scheme = scheme or ("http" if is_loopback(urlsplit(f"//{host}").hostname or "") else "https")
    return _Place(f"{scheme}://{host}{found['prefix']}", found["repo"])


def _behind_alias(host: str, env: Mapping[str, str]) -> str:
    """People with two accounts give a host a second name in ssh's settings."""
    if host == GITHUB or not re.fullmatch(_HOST, host):
        return host
    found = re.search(r"(?m)^hostname (\S+)$", _ask(env, "ssh", "-G", host))
    return found[1] if found and ("." not in host or found[1].endswith(GITHUB)) else host


def _token(kind: str, site: str, env: Mapping[str, str]) -> str:
    """As with gh, a token for github.com goes to no other host unless the user has chosen that."""
    host = urlsplit(site).netloc
    if kind == "gitea":
        if host == GITHUB:
            raise Refused(f'{site} is not Gitea. Take forge = "gitea" out of the team file.')
        return env.get("GITEA_TOKEN", "")
    names = [] if _is_hosted(host) else ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
    if _is_hosted(host) or host == _chosen_host(env):
        names += ["GH_TOKEN", "GITHUB_TOKEN"]
    given = next((env[name] for name in names if env.get(name)), "")
    return given or _ask(without_forge(env), "gh", "auth", "token", "--hostname", host)


def _is_hosted(host: str) -> bool:
    return host == GITHUB or host.endswith(".ghe.com")


def _chosen_host(env: Mapping[str, str]) -> str:
    """Actions sets the second of these."""
    chosen = env.get("GH_HOST") or env.get("GITHUB_SERVER_URL", "")
    return chosen.rpartition("://")[2].strip("/").lower()


def _how_to_log_in(kind: str, site: str) -> str:
    host = urlsplit(site).netloc
    if kind == "gitea":
        return f"Make one at {site}/user/settings/applications, and set GITEA_TOKEN to it."
    if _is_hosted(host):
        return "Run `gh auth login`, or set GH_TOKEN."
    return (
        f"Run `gh auth login --hostname {host}`, or set GH_ENTERPRISE_TOKEN. If that is Gitea, "
        f'set GITEA_TOKEN, and either set GITEA_SERVER_URL={site} or put forge = "gitea" in the '
        "team's own file. A template (--team) does not read swarm.toml."
    )


def _ask(env: Mapping[str, str], name: str, *args: str) -> str:
    """What a program prints, or nothing if it fails or is not installed."""
    program = shutil.which(name, path=env.get("PATH"))
    if not program:
        return ""
    done = programs.run([program, *args], env=undirected(env), timeout=_PATIENCE)
    if done.returncode < 0:
        raise TransportError(f"{name} was killed. Try again.")
    return "" if done.returncode else done.stdout.strip()
