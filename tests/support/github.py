"""A strict stand-in for GitHub Enterprise, from GitHub's documentation, over a real repository.

A request that the documentation does not allow gets a 400, and fails the test at its end.
"""

import hashlib
import itertools
import json
import math
import re
import threading
import time
from urllib.parse import urlencode

from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from swarm_bus.forge.items import Pull
from tests.support.forges import Forge

REPO = "/repos/acme/shop"
ROUTES = []


class AnswerError(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.response = _json({"message": message, **more}, status, headers)


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


def serve(world, respond):
    """Start a server on loopback, and return its address."""
    application = Request.application(respond)
    server = make_server("127.0.0.1", 0, application, threaded=True, request_handler=_Quiet)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    world.cleanup.callback(server.shutdown)
    return f"http://127.0.0.1:{server.port}"


def route(method, path, *fields, paged=False):
    """The fields are all that the query or the body may hold. Those with a "!" are required."""

    def add(handler):
        ROUTES.append((method, path, fields, paged, handler))
        return handler

    return add


def _json(data, status=200, headers=None):
    return Response(json.dumps(data), status, headers, content_type="application/json")


def _now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def _public(record):
    return {key: value for key, value in record.items() if not key.startswith("_")}


def _invalid(message):
    return AnswerError(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


class GitHub(Forge):
    kind = "github"
    owner, writer, stranger, bot = "acme", "writer", "stranger", "robot"
    repo = "acme/shop"
    token = "ghp_0123456789abcdefStandIn"

    def __init__(self, world):
        self.world = world
        self.down = self.read_only = self.refuse_pushes = False
        self.page_size = 100
        self.counted = 0
        self.requests = []
        self.faults = []
        self.redirects = {}
        self.all_comments = []
        self._limit, self._coming_limit = (0, False), None
        self._lock = threading.RLock()
        self._ids = itertools.count(1000)
        self._labels, self._issues, self._statuses, self._runs = {}, {}, {}, {}
        self.bare = self._owners_remote = world.root / "github.git"
        world.git("init", "--bare", "--initial-branch=main", self.bare)
        world.cleanup.callback(self._verify)
        self.site = serve(world, self._respond)
        self._storage = serve(world, self._stored_log)
        self.url = f"{self.site}/{self.repo}"
        self._connect({"GH_ENTERPRISE_TOKEN": self.token, "GH_TOKEN": self.token})

    def _verify(self):
        assert self.faults == []

    def rate_limit(self, seconds, secondary=False):
        """It begins with the next request."""
        self._coming_limit = seconds, secondary

    def with_pull_request(self, number):
        """Open issues until a pull request gets that number."""
        for _ in range(number - 1):
            self.open_issue("Filler")
        self.git("branch", "side", "main")
        assert self.open_pull("side") == number
        return self

    def act_as_actions(self):
        self.bot = "github-actions[bot]"

    # The people.

    def add_label(self, name):
        return self._labels.setdefault(name, {"id": next(self._ids), "name": name})

    def _open_issue(self, title, body, by):
        with self._lock:
            number = len(self._issues) + 1
            self._issues[number] = {
                "id": next(self._ids),
                "number": number,
                "html_url": f"{self.url}/issues/{number}",
                "title": title,
                "body": body or None,
                "user": {"login": by},
                "state": "open",
                "labels": [],
                "created_at": _now(),
                "updated_at": _now(),
                "_events": [],
            }
        return number

    def _happen(self, number, event, by, **details):
        made = {"id": next(self._ids), "event": event, "actor": {"login": by or self.owner}}
        self._issues[number]["_events"].append(made | details | {"created_at": _now()})
        self._issues[number]["updated_at"] = _now()

    def label(self, number, name, by=None):
        with self._lock:
            self._issues[number]["labels"].append(self.add_label(name))
            self._happen(number, "labeled", by, label={"name": name})

    def unlabel(self, number, name):
        with self._lock:
            self._issues[number]["labels"].remove(self._labels[name])
            self._happen(number, "unlabeled", None, label={"name": name})

    def edit_issue(self, number, body=None, title=None, by=None):
        """A new body leaves no event."""
        with self._lock:
            issue = self._issues[number]
            if title is not None:
                self._happen(number, "renamed", by, rename={"from": issue["title"], "to": title})
                issue["title"] = title
            issue |= {"updated_at": _now()}
            if body is not None:
                issue |= {"body": body, "_edited_at": _now()}

    def comment(self, number, body, by=None):
        with self._lock:
            serial = next(self._ids)
            made = {
                "id": serial,
                "html_url": f"{self._issues[number]['html_url']}#issuecomment-{serial}",
                "user": {"login": by or self.owner},
                "body": body,
                "created_at": _now(),
                "updated_at": _now(),
                "_number": number,
            }
            self.all_comments.append(made)
            self._issues[number]["updated_at"] = _now()
        return made

    def comments(self, number):
        return [each["body"] for each in self.all_comments if each["_number"] == number]

    def close(self, number):
        with self._lock:
            if "pull_request" in self._issues[number]:
                self._pull(number)  # its head stays where it is now
            self._issues[number] |= {"state": "closed", "closed_at": _now()}
            self._happen(number, "closed", None)

    def state(self, number):
        issue = self._issues[number]
        return "merged" if issue.get("pull_request", {}).get("merged_at") else issue["state"]

    def open_pull(self, branch, title="A change", body="", base="main", draft=False, by=None):
        with self._lock:
            number = self._open_issue(title, body, by or self.owner)
            self._issues[number] |= {
                "html_url": f"{self.url}/pull/{number}",
                "pull_request": {"merged_at": None},
                "draft": draft,
                "_branch": branch,
                "_base": base,
                "_head": self.head(branch),
                "_reviews": [],
                "_lines": [],
            }
        return number

    def pulls(self) -> list[Pull]:
        with self._lock:
            found = [self._pull(n) for n, each in self._issues.items() if "pull_request" in each]
        return [self._reader._pull(each) for each in found]

    def check(self, sha, state, name="ci", description="", log=""):
        """With a log it is a job of Actions, and otherwise a status."""
        made = {"id": next(self._ids)}
        if log:
            self._runs[sha, name] = made | {
                "name": name,
                "status": "in_progress" if state == "pending" else "completed",
                "conclusion": None if state == "pending" else state,
                "html_url": f"{self.url}/actions/runs/1/job/{made['id']}",
                "output": {"title": description or None, "summary": None, "text": None},
                "app": {"slug": "github-actions"},
                "_log": log,
            }
        else:
            texts = {"description": description or None, "target_url": None}
            self._statuses[sha, name] = made | texts | {"context": name, "state": state}

    def review(self, number, verdict, body="", lines=(), by=None):
        states = {"approve": "APPROVED", "request_changes": "CHANGES_REQUESTED"}
        with self._lock:
            made = {"id": next(self._ids), "user": {"login": by or self.owner}, "body": body}
            self._issues[number]["_lines"] += [
                made
                | {"id": next(self._ids), "pull_request_review_id": made["id"], "body": text}
                | {"path": path, "line": line, "original_line": line, "position": 1}
                for path, line, text in lines
            ]
            made |= {"state": states.get(verdict, "COMMENTED"), "submitted_at": _now()}
            made["commit_id"] = self._pull(number)["head"]["sha"]
            self._issues[number]["_reviews"].append(made)
            self._issues[number]["updated_at"] = _now()

    def merge(self, number):
        with self._lock:
            pull = self._pull(number)
            if pull["state"] != "open" or pull["draft"] or not pull["mergeable"]:
                raise AnswerError(405, "Pull Request is not mergeable")
            base, head = pull["base"]["sha"], pull["head"]["sha"]
            tree = self.git("merge-tree", "--write-tree", base, head).strip()
            commit = self.git("commit-tree", tree, "-p", base, "-p", head, "-m", "Merge").strip()
            self.close(number)
            self.git("update-ref", f"refs/heads/{pull['base']['ref']}", commit, base)
            self._issues[number]["pull_request"]["merged_at"] = _now()
            closing = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)"
            for closed in re.findall(closing, pull["body"] or ""):
                if pull["base"]["ref"] == "main" and int(closed) in self._issues:
                    self.close(int(closed))
        return commit

    def _tips(self):
        """Read from the files, since starting git for every request would be slow."""
        heads = self.bare / "refs/heads"
        files = [each for each in heads.rglob("*") if each.is_file() and each.suffix != ".lock"]
        return {str(each.relative_to(heads)): each.read_text().strip() for each in sorted(files)}

    def _pull(self, number):
        """It holds the repository, so any push changes its ETag."""
        issue, tips = self._issues[number], self._tips()
        if issue["state"] == "open":
            issue["_head"] = tips.get(issue["_branch"], issue["_head"])
        pair = tips[issue["_base"]], issue["_head"]
        if issue.get("_pair") != pair:
            done = self.world.run(
                "git", "--git-dir", self.bare, "merge-tree", "--write-tree", *pair
            )
            issue |= {"_pair": pair, "_mergeable": not done.returncode}
        repo = {"id": 1, "pushed_at": hashlib.sha1(repr(tips).encode()).hexdigest()}
        shared = _public(issue)
        return shared | {
            "merged_at": shared.pop("pull_request")["merged_at"],
            "node_id": f"PR_{number}",
            "head": {"ref": issue["_branch"], "sha": pair[1], "repo": repo},
            "base": {"ref": issue["_base"], "sha": pair[0], "repo": repo},
            "mergeable": issue["_mergeable"] if issue["state"] == "open" else None,
        }

    # HTTP.

    def _respond(self, request):
        if self.down:
            return Response("<html>Unicorn!</html>", 503)
        if request.path.startswith(f"/{self.repo}.git/"):
            return self._git_over_http(request)
        with self._lock:
            try:
                response = self._api(request)
            except AnswerError as error:
                response = error.response
            self.requests.append((request.method, request.path, response.status_code))
            self.counted += response.status_code != 304
        return response

    def _fault(self, request, why):
        self.faults.append(f"{request.method} {request.full_path}: {why}")
        return AnswerError(400, why)

    def _api(self, request):
        headers = request.headers
        if headers.get("Authorization") != f"Bearer {self.token}":
            raise AnswerError(401, "Bad credentials")
        wanted = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        if "User-Agent" not in headers or any(headers.get(k) != v for k, v in wanted.items()):
            raise self._fault(request, "a header is missing")
        self._keep_to_limit()
        if request.path in self.redirects:
            return Response(status=301, headers={"Location": self.redirects[request.path]})
        if request.path.startswith("/api/v3/repos/") and f"{REPO}/" not in f"{request.path}/":
            raise AnswerError(404, "Not Found")
        for method, path, fields, paged, handler in ROUTES:
            found = re.fullmatch(path if path == "/api/graphql" else f"/api/v3{path}", request.path)
            if found and method == request.method:
                given = self._fields(request, fields, paged)
                if self.read_only and method != "GET" and path != "/api/graphql":
                    raise AnswerError(403, "Resource not accessible by integration")
                return self._answer(request, handler(self, *found.groups(), **given), paged)
        raise self._fault(request, "no such path")

    def _keep_to_limit(self):
        now = time.time()
        if self._coming_limit:
            seconds, secondary = self._coming_limit
            self._limit, self._coming_limit = (math.ceil(now + seconds), secondary), None
        until, secondary = self._limit
        if now < until and secondary:
            wait = {"Retry-After": math.ceil(until - now)}
            raise AnswerError(429, "You have exceeded a secondary rate limit.", wait)
        if now < until:
            reset = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": until}
            raise AnswerError(403, "API rate limit exceeded", reset)

    def _fields(self, request, fields, paged):
        if request.method == "GET":
            given = request.args.to_dict()
        else:
            given = json.loads(request.data or "{}") | dict.fromkeys(request.args)
        for name in ("page", "per_page") if paged else ():
            given.pop(name, None)
        required = {name[:-1] for name in fields if name.endswith("!")}
        if not required <= given.keys() <= {*required, *fields} or None in given.values():
            raise self._fault(request, f"wrong fields: {sorted(given)}")
        if len(given.get("body", "")) > 65_536 or len(given.get("title", "")) > 256:
            raise _invalid("The text is too long")
        return given

    def _answer(self, request, data, paged):
        if isinstance(data, Response):
            return data
        headers = {}
        if paged:
            items = data if paged is True else data[paged]
            size = min(int(request.args.get("per_page", 30)), self.page_size)
            page = int(request.args.get("page", 1))
            part = [_public(each) for each in items[(page - 1) * size : page * size]]
            data = part if paged is True else data | {paged: part, "total_count": len(items)}
            if page * size < len(items):
                query = urlencode(request.args.to_dict() | {"page": page + 1})
                headers["Link"] = f'<{self._storage}{request.path}?{query}>; rel="next"'
        else:
            data = _public(data)
        if request.method != "GET":
            return _json(data, 201 if request.method == "POST" else 200)
        etag = f'W/"{hashlib.sha1(json.dumps(data).encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return Response(status=304, headers={"ETag": etag})
        return _json(data, headers=headers | {"ETag": etag})

    def _stored_log(self, request):
        """Another origin. Links to further pages lead here too, to catch whoever follows them."""
        if "Authorization" in request.headers:
            return self._fault(request, "the token went to another origin").response
        [run] = [each for each in self._runs.values() if request.path == f"/{each['id']}"]
        lines = run["_log"].splitlines()
        return Response("".join(f"2026-01-02T03:04:05.6789012Z {line}\n" for line in lines))

    def _git_over_http(self, request):
        if "git-receive-pack" in request.full_path:
            if not request.authorization or request.authorization.password != self.token:
                return Response(status=401, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
            if self.refuse_pushes or self.read_only:
                return Response(f"Permission to {self.repo}.git denied.", 403)
        env = {
            "GIT_PROJECT_ROOT": str(self.bare),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": request.path.removeprefix(f"/{self.repo}.git"),
            "QUERY_STRING": request.query_string.decode(),
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type or "",
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "REMOTE_USER": self.bot,
        }
        with self._lock:
            done = self.world.run(
                "git", "http-backend", env=env, input=request.get_data(), encoding=None
            )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(body, headers.pop("Status", 200), headers)

    # The API.

    def _found(self, number, key="id"):
        if key not in self._issues.get(int(number), {}):
            raise AnswerError(404, "Not Found")
        return self._issues[int(number)]

    @route("GET", "/user")
    def _user(self):
        if self.bot.endswith("[bot]"):
            raise AnswerError(403, "Resource not accessible by integration")
        return {"login": self.bot}

    @route("POST", "/api/graphql", "query!", "variables")
    def _graphql(self, query, variables):
        if query == "query { viewer { login } }":
            return {"data": {"viewer": {"login": self.bot}}}
        edits = re.search(r"issue\(number: (\d+)\) { lastEditedAt }", query)
        if edits and "{owner}/{name}".format(**variables) == self.repo:
            issue = {"lastEditedAt": self._found(edits[1]).get("_edited_at")}
            return {"data": {"repository": {"issue": issue}}}
        names = "convertPullRequestToDraft|markPullRequestReadyForReview"
        change = re.search(rf"({names})\(input: {{pullRequestId: \$id}}\)", query)[1]
        self._found(variables["id"].removeprefix("PR_"))["draft"] = change.endswith("Draft")
        return {"data": {change: {"clientMutationId": None}}}

    @route("GET", REPO)
    def _repository(self):
        is_app = self.bot.endswith("[bot]")
        rights = {"admin": False, "push": not (is_app or self.read_only), "pull": not is_app}
        ways = {"allow_merge_commit": False, "allow_squash_merge": True}
        return {"id": 1, "default_branch": "main", "permissions": rights, **ways}

    @route("GET", f"{REPO}/labels", paged=True)
    def _list_labels(self):
        return list(self._labels.values())

    @route("GET", f"{REPO}/collaborators/([^/]+)/permission")
    def _permission(self, user):
        known = {self.owner: "admin", self.writer: "write", self.stranger: "read"}
        known[self.bot] = "none" if self.bot.endswith("[bot]") else "write"
        if user not in known:
            raise AnswerError(404, f"{user} is not a user")
        return {"permission": known[user]}

    @route("GET", f"{REPO}/git/ref/heads/(.+)")
    def _ref(self, branch):
        if not self.head(branch):
            raise AnswerError(404, "Not Found")
        return {"ref": f"refs/heads/{branch}", "object": {"sha": self.head(branch)}}

    @route("DELETE", f"{REPO}/git/refs/heads/(.+)")
    def _delete_ref(self, branch):
        if not self.head(branch):
            raise AnswerError(422, "Reference does not exist")
        self.git("update-ref", "-d", f"refs/heads/{branch}")
        return Response(status=204)

    @route("GET", f"{REPO}/issues", "state", "labels", paged=True)
    def _list_issues(self, state="open", labels=""):
        wanted = set(filter(None, labels.lower().split(",")))
        return [
            each
            for each in reversed(self._issues.values())
            if state in ("all", each["state"])
            and wanted <= {label["name"].lower() for label in each["labels"]}
        ]

    @route("GET", rf"{REPO}/issues/(\d+)")
    def _issue(self, number):
        return self._found(number)

    @route("GET", rf"{REPO}/issues/(\d+)/events", paged=True)
    def _events(self, number):
        return self._found(number)["_events"]

    @route("GET", rf"{REPO}/issues/(\d+)/comments", paged=True)
    def _list_comments(self, number):
        number = self._found(number)["number"]
        return [each for each in self.all_comments if each["_number"] == number]

    @route("POST", rf"{REPO}/issues/(\d+)/comments", "body!")
    def _add_comment(self, number, body):
        return self.comment(self._found(number)["number"], body, self.bot)

    @route("PATCH", rf"{REPO}/issues/comments/(\d+)", "body!")
    def _edit_comment(self, serial, body):
        """Whoever may write may edit anyone's."""
        [found] = [each for each in self.all_comments if each["id"] == int(serial)]
        found |= {"body": body, "updated_at": _now()}
        return found

    @route("GET", f"{REPO}/pulls", "state", "head", paged=True)
    def _list_pulls(self, state="open", head=""):
        """A head without its owner is ignored. The list does not tell of conflicts."""
        return [
            {key: value for key, value in self._pull(number).items() if key != "mergeable"}
            for number, each in reversed(self._issues.items())
            if "pull_request" in each and state in ("all", each["state"])
            if ":" not in head or head == f"{self.owner}:{each['_branch']}"
        ]

    @route("POST", f"{REPO}/pulls", "head!", "base!", "title!", "body", "draft")
    def _create_pull(self, head, base, title, body="", draft=False):
        if not (self.head(head) and self.head(base)):
            raise AnswerError(
                422, "Validation Failed", errors=[{"field": "head", "code": "invalid"}]
            )
        if self._list_pulls(head=f"{self.owner}:{head}"):
            raise _invalid(f"A pull request already exists for {self.owner}:{head}.")
        if not self.git("rev-list", f"refs/heads/{base}..refs/heads/{head}"):
            raise _invalid(f"No commits between {base} and {head}")
        return self._pull(self.open_pull(head, title, body, base, draft, self.bot))

    @route("GET", rf"{REPO}/pulls/(\d+)")
    def _get_pull(self, number):
        return self._pull(self._found(number, "pull_request")["number"])

    @route("PATCH", rf"{REPO}/pulls/(\d+)", "title", "body")
    def _edit_pull(self, number, **fields):
        self.edit_issue(self._found(number, "pull_request")["number"], by=self.bot, **fields)
        return self._get_pull(number)

    @route("PUT", rf"{REPO}/pulls/(\d+)/merge", "sha", "merge_method")
    def _merge_pull(self, number, sha=None, merge_method="merge"):
        if merge_method == "merge":
            raise AnswerError(405, "Merge commits are not allowed on this repository.")
        if sha not in (None, self._get_pull(number)["head"]["sha"]):
            raise AnswerError(409, "Head branch was modified. Review and try the merge again.")
        return {"merged": True, "sha": self.merge(int(number))}

    @route("GET", rf"{REPO}/pulls/(\d+)/reviews", paged=True)
    def _list_reviews(self, number):
        return self._found(number, "pull_request")["_reviews"]

    @route("GET", rf"{REPO}/pulls/(\d+)/comments", paged=True)
    def _list_lines(self, number):
        return self._found(number, "pull_request")["_lines"]

    @route("GET", rf"{REPO}/commits/(\w+)/status", paged="statuses")
    def _status(self, sha):
        return {"statuses": [each for key, each in [*self._statuses.items()] if key[0] == sha]}

    @route("GET", rf"{REPO}/commits/(\w+)/check-runs", paged="check_runs")
    def _check_runs(self, sha):
        return {"check_runs": [each for key, each in [*self._runs.items()] if key[0] == sha]}

    @route("GET", rf"{REPO}/actions/jobs/(\d+)/logs")
    def _log(self, job):
        return Response(status=302, headers={"Location": f"{self._storage}/{job}"})
