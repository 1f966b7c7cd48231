"""The scripted model, behind the Gemini API."""

import json
import time
from contextlib import suppress

from tests.support.model import DIRECTIVE, FAILURES, USAGE, Handler, MockModel, Request


class GeminiRequest(Request):
    @property
    def is_turn(self):
        return self.path.endswith(":streamGenerateContent")

    @property
    def fresh(self):
        found = []
        for item in self.body.get("contents", []):
            if item.get("role") == "model":
                found = []
                continue
            for part in item["parts"]:
                if "functionResponse" in part:
                    result = part["functionResponse"]["response"]
                    found.append(("tool", "\n".join(map(str, result.values()))))
                elif "text" in part:
                    found.append(("user", part["text"]))
        return found


def _part(number, script):
    command = script.get("RUN") or script.get("ASK")
    if command:
        return {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
    if "TOOL" in script:
        name, _, arguments = script["TOOL"].partition(" ")
        return {"functionCall": {"name": name, "args": json.loads(arguments)}}
    return {"text": script.get("SAY", f"ack {number}")}


def _reply(part):
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    tokens = {
        "promptTokenCount": USAGE["input_tokens"],
        "candidatesTokenCount": USAGE["output_tokens"],
        "totalTokenCount": sum(USAGE.values()),
    }
    return {"candidates": [candidate], "usageMetadata": tokens}


class GeminiHandler(Handler):
    def do_POST(self):
        path = self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body["model"] = path.rpartition("/")[2].partition(":")[0]  # where the other APIs have it
        request = GeminiRequest("POST", path, body)
        self.server.requests.append(request)
        if not request.is_turn:  # a summary, or a count of tokens
            self.answer(200, json.dumps(_reply({"text": "in short"}) | {"totalTokens": 1}))
            return
        script = self.script_for(request)
        outage = self.server.outage
        if outage:
            self.fail(request, outage)
            return
        time.sleep(self.server.delay)
        reply = _reply(_part(next(self.server.counter), script))
        reply["usageMetadata"]["cachedContentTokenCount"] = self.server.cached
        if "HOLD" in script:
            self.server.gate.acquire()
        self.answer(200, f"data: {json.dumps(reply)}\n\n", "text/event-stream")

    def script_for(self, request):
        """A prompt whose tool call was declined comes again with the next, and no longer counts."""
        texts = [text for role, text in request.fresh if role == "user"]
        prompts = [index for index, text in enumerate(texts) if not text.startswith("<hook_")]
        if prompts and not DIRECTIVE.search("".join(texts[prompts[-1] :])):
            return self.server.react(request) or {}
        return super().script_for(request)

    def fail(self, request, kind):
        status = FAILURES[kind][0]
        message = f"scripted failure: {kind} ({status})."
        if kind == "limit":
            message += f" Please retry in {self.server.resets_in}s."
        self.answer(status, json.dumps({"error": {"code": status, "message": message}}))

    def answer(self, status, body, content_type="application/json"):
        with suppress(ConnectionError):  # the agent was interrupted
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body.encode())


class GeminiModel(MockModel):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = GeminiHandler
