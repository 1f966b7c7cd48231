"""A real Gitea on loopback."""

import itertools
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from swarm_bus.system import programs
from tests.support import CACHE, need, wait_for
from tests.support.forges import Forge
from tests.support.ports import free_port
from tests.support.world import OUTER_ENV, SYSTEM_PATH

PASSWORD = "not-a-secret-1"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
LFS_START_SERVER = true
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[repository]
ROOT = {root}/repositories
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 5
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
_serial = itertools.count(1)


@contextmanager
def server():
    """Yields an admin's session, with the folder of the repositories. Its pages hold five items."""
    found = need("gitea", os.pathsep.join([str(CACHE / "gitea/bin"), OUTER_ENV["PATH"]]))
    with ExitStack() as stack:
        root = Path(tempfile.mkdtemp(prefix="gitea", dir="/var/tmp")).resolve()
        stack.callback(shutil.rmtree, root, ignore_errors=True)
        port = free_port()
        (root / "app.ini").write_text(SETTINGS.format(port=port, root=root))
        options = {"cwd": root, "env": {"HOME": str(root), "PATH": os.pathsep.join(SYSTEM_PATH)}}
        if os.getuid() == 0:  # which Gitea refuses. Another user cannot read root's cache.
            user = pwd.getpwnam("nobody")
            found = shutil.copy(found, root)
            for path in (root, root / "app.ini"):
                os.chown(path, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            options["env"]["USER"] = user.pw_name
        gitea = [found, "--work-path", root, "--config", root / "app.ini"]
        log = stack.enter_context((root / "log.txt").open("w"))
        options |= {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        admin = "--admin", "--username", "boss", "--password", PASSWORD, "--email", "b@example.com"
        for command in (["migrate"], ["admin", "user", "create", *admin]):
            done = subprocess.run([*gitea, *command], timeout=180, **options)
            assert not done.returncode, (root / "log.txt").read_text()
        process = stack.enter_context(subprocess.Popen([*gitea, "web"], **options))
        stack.callback(_end, process)
        stack.enter_context(programs.tied(process.pid))
        api = f"http://127.0.0.1:{port}/api/v1"
        session = httpx.Client(base_url=api, auth=("boss", PASSWORD), trust_env=False, timeout=90)
        stack.enter_context(session)
        wait_for(lambda: _answers(session), 120, (root / "log.txt").read_text)
        yield session, root / "repositories"


def _answers(session):
    with suppress(httpx.TransportError):
        return session.get("/version").is_success


def _end(process):
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    process.kill()


class Gitea(Forge):
    kind = "gitea"

    def __init__(self, world, running):
        self.world = world
        self._session, repositories = running
        serial = next(_serial)
        people = [f"{role}{serial}" for role in ("owner", "writer", "stranger", "bot")]
        self.owner, self.writer, self.stranger, self.bot = people
        for name in people:
            fields = {"email": f"{name}@example.com", "must_change_password": False}
            self.api("boss", "POST", "/admin/users", username=name, password=PASSWORD, **fields)
        self.api(self.owner, "POST", "/user/repos", name="shop", default_branch="main")
        self.repo = f"{self.owner}/shop"
        for name in (self.writer, self.bot):
            self.api(None, "PUT", f"collaborators/{name}", permission="write")
        scopes = ["write:repository", "write:issue", "read:user", "read:organization"]
        made = self.api(self.bot, "POST", f"/users/{self.bot}/tokens", name="swarm", scopes=scopes)
        self.token = made["sha1"]
        self.url = f"http://{self._session.base_url.netloc.decode()}/{self.repo}"
        self.bare = repositories / f"{self.repo}.git"
        self._owners_remote = re.sub("//", f"//{self.owner}:{PASSWORD}@", self.url)
        self._labels = {}
        self._connect({"GITEA_TOKEN": self.token})
        # Gitea takes in a push later, and has no pull requests until it has seen the first.
        wait_for(lambda: self._try(None, "GET", "pulls").is_success)

    def api(self, by, method, path, /, **fields):
        """A path with no slash in front is within the repository."""
        answer = self._try(by, method, path, **fields)
        assert answer.is_success, f"{answer.status_code} {answer.text}"
        return answer.json() if answer.content else None

    def _try(self, by, method, path, /, **fields):
        path = path if path.startswith("/") else f"/repos/{self.repo}/{path}"
        login = by or self.owner, PASSWORD
        return self._session.request(method, path, json=fields or None, auth=login)

    def add_label(self, name):
        if name not in self._labels:
            self._labels[name] = self.api(None, "POST", "labels", name=name, color="#00aabb")["id"]
        return self._labels[name]

    def _open_issue(self, title, body, by):
        return self.api(by, "POST", "issues", title=title, body=body)["number"]

    def label(self, number, name, by=None):
        self.api(by, "POST", f"issues/{number}/labels", labels=[self.add_label(name)])

    def unlabel(self, number, name):
        self.api(None, "DELETE", f"issues/{number}/labels/{self._labels[name]}")

    def edit_issue(self, number, body=None, title=None, by=None):
        self.api(by, "PATCH", f"issues/{number}", body=body, title=title or "")

    def comment(self, number, body, by=None):
        self.api(by, "POST", f"issues/{number}/comments", body=body)

    def comments(self, number):
        return [each["body"] for each in self.api(None, "GET", f"issues/{number}/comments")]

    def close(self, number):
        self.api(None, "PATCH", f"issues/{number}", state="closed")

    def state(self, number):
        found = self.api(None, "GET", f"issues/{number}")
        return "merged" if (found["pull_request"] or {}).get("merged") else found["state"]

    def open_pull(self, branch, title="A change"):
        return self.api(None, "POST", "pulls", head=branch, base="main", title=title)["number"]

    def pulls(self):
        found = self._reader._list("/pulls", state="all")
        return sorted(map(self._reader._pull, found), key=lambda each: each.number)

    def check(self, sha, state, name="ci", description="", log=""):
        """Gitea has no log for a status."""
        fields = {"state": state, "context": name, "description": description}
        self.api(None, "POST", f"statuses/{sha}", **fields)

    def review(self, number, verdict, body="", lines=(), by=None):
        event = "APPROVED" if verdict == "approve" else verdict.upper()
        comments = [{"path": path, "new_position": at, "body": text} for path, at, text in lines]
        self.api(by, "POST", f"pulls/{number}/reviews", event=event, body=body, comments=comments)

    def merge(self, number):
        """Gitea refuses while it is still looking for conflicts."""
        wait_for(lambda: self._try(None, "POST", f"pulls/{number}/merge", Do="merge").is_success)
