"""A stand-in for GitHub's API, which the real gh reaches through a socket file."""

import json
import re
import threading

from werkzeug import Request, Response
from werkzeug.serving import make_server

from tests.support import need

HOST = "github.localhost"  # the one name to which gh speaks plain HTTP
PULL_REQUEST = f"http://{HOST}/acme/shop/pull/7"
BOT = "github-actions"


class Refused(Exception):
    pass


class GitHub:
    """It has one pull request. A token is its user's name, and anyone may edit any comment."""

    def __init__(self, world):
        need("gh")
        self.comments = []
        self.read_only = False
        address = world.root / "github.sock"
        server = make_server(f"unix://{address}", 0, Request.application(self._respond))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        world.cleanup.callback(server.shutdown)
        settings = world.home / ".config/gh"
        settings.mkdir(parents=True)
        (settings / "config.yml").write_text(f"version: 1\nhttp_unix_socket: {address}\n")
        world.env |= {"GH_HOST": HOST, "GH_TOKEN": BOT, "GH_ENTERPRISE_TOKEN": BOT}
        world.env |= {"GH_NO_UPDATE_NOTIFIER": "1", "DO_NOT_TRACK": "1"}
        world.commit({"README": "A shop."})
        world.git("remote", "add", "origin", f"https://{HOST}/acme/shop.git")

    def add(self, author, body):
        number = len(self.comments)
        url = f"{PULL_REQUEST}#issuecomment-{number}"
        self.comments.append(
            {"id": f"C{number}", "url": url, "author": {"login": author}, "body": body}
        )
        return self.comments[-1]

    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def _respond(self, request):
        if (request.host, request.path) != (f"api.{HOST}", "/graphql"):
            return Response('{"message": "Resource not accessible by integration"}', 403)
        asked = json.loads(request.data)
        user = request.headers["Authorization"].split()[-1]
        try:
            answer = {"data": self._answer(asked["query"], asked["variables"], user)}
        except Refused as error:
            answer = {"data": None, "errors": [{"message": str(error)}]}
        return Response(json.dumps(answer), content_type="application/json")

    def _answer(self, query, variables, user):
        if query.startswith("mutation"):
            return self._mutate(query, variables["id"], variables["body"], user)
        start = int(variables.get("endCursor") or 0)
        end = start + int(re.search(r"comments\(first: ?(\d+)", query)[1])
        nodes = [
            each | {"viewerDidAuthor": each["author"]["login"] == user}
            for each in self.comments[start:end]
        ]
        more = {"hasNextPage": end < len(self.comments), "endCursor": str(end)}
        comments = {"nodes": nodes, "pageInfo": more}
        if start:
            return {"node": {"comments": comments}}
        if variables["pr_number"] != 7:
            raise Refused("Could not resolve to a PullRequest with that number.")
        request = {"id": "PR7", "number": 7, "url": PULL_REQUEST, "comments": comments}
        return {"repository": {"pullRequest": request}}

    def _mutate(self, query, subject, body, user):
        if self.read_only:
            raise Refused("Resource not accessible by integration")
        if len(body) > 65_536:
            raise Refused("Body is too long (maximum is 65536 characters)")
        if "addComment" in query and subject == "PR7":
            return {"addComment": {"commentEdge": {"node": self.add(user, body)}}}
        [comment] = [each for each in self.comments if each["id"] == subject]
        comment["body"] = body
        return {"updateIssueComment": {"issueComment": comment}}
