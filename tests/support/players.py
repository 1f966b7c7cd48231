"""A scripted model that plays a whole team."""

import json
import re
from collections import defaultdict


def run(*commands):
    return [{"RUN": command} for command in commands]


def say(text):
    return [{"SAY": text}]


def commit(subject):
    return run("git add -A", f"git commit -m '{subject}'")


class Players:
    """Acts on each cue once, as soon as the member's conversation holds it.

    `cues` has, for each member, what it hears and the directives that it then follows. A cue in
    parts, with " … " between them, needs them all.
    """

    def __init__(self, hosts, cues):
        self.cues = cues
        self.calls = defaultdict(list)
        self.requests = defaultdict(list)
        for model in hosts.models.values():
            model.react = self

    def __call__(self, request):
        conversation = json.dumps(request.body)
        name = re.search(r'joined swarm \\"[\w-]+\\" as \\"(\w+)', conversation)[1]
        self.requests[name].append(request)
        for cue in list(self.cues.get(name, ())):
            if all(words in conversation for words in cue.split(" … ")):
                self.calls[name] += self.cues[name].pop(cue)
        return self.calls[name].pop(0) if self.calls[name] else None

    def results(self, name):
        """What the member's tool calls have returned."""
        fresh = (pair for request in self.requests[name] for pair in request.fresh)
        return [text for role, text in fresh if role == "tool"]

    def conversation(self, name):
        """As it was at the member's last request."""
        return json.dumps(self.requests[name][-1].body, ensure_ascii=False)
