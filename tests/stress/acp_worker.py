"""A scripted member that speaks ACP. Its argument names the function of `work` that it does."""

import json
import shlex
import sys
from pathlib import Path

import work

sys.path.append(str(Path(__file__).parents[1] / "support"))  # the package would load pytest
import acp_agent


class Worker(acp_agent.Agent):
    def prompt(self, sessionId, prompt):
        if work.model_fails():
            raise acp_agent.Error({"code": -32603, "message": "API Error: 529"})
        context = prompt[0]["text"]
        work.append(work.SEEN, context)
        while self.use_tool(context) and work.dice.random() < 0.5:
            context = ""
        try:
            if work.is_time_to_ask():
                self.request()
        except acp_agent.Stop:
            return {"stopReason": "cancelled"}
        self.on_say("That is all for now.")
        return {"stopReason": "end_turn"}

    def use_tool(self, context):
        call = {"toolCallId": work.new_token(), "title": "Work"}
        self.update("tool_call", status="in_progress", **call)
        is_more = getattr(work, sys.argv[1])(context)
        self.update("tool_call_update", status="completed", **call)
        return is_more

    def request(self):
        """Ask for permission to run a command, which itself writes to the ledger."""
        token = work.new_token()
        work.note("requested", token)
        entry = json.dumps([work.NAME, "ran", token])
        try:
            self.on_run(f"echo {shlex.quote(entry)} >> $NIGHT/ledger")
        except acp_agent.Stop:
            work.note("refused", token)
            raise


work.begin()
Worker().serve()
