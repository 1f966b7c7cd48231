"""Comparing what was accepted with what arrived."""

import re

# A message as a pane, a hook or an inbox shows it: whole, with its token, or as a pointer.
SHOWN = r"\[SWARM from Sender\]: (\(possible repeat\) )?[^\[<]*(?:<([\w.]+)> )?\[#(\d+)\]"


def check(name, expected, seen):
    """What is wrong with the text that a member saw, given the tokens that were sent to it."""
    problems, bodies, mentioned, newest = [], set(), set(), 0
    for marked, token, id in re.findall(SHOWN, seen):
        if id not in mentioned and int(id) < newest:
            problems.append(f"out of order: {name} got #{id} after #{newest}")
        if token in bodies and not marked:
            problems.append(f"unmarked repeat: {name} got #{id} again")
        mentioned.add(id)
        bodies |= {token} - {""}
        newest = max(newest, int(id))
    return problems + [f"lost: {name} never got {token}" for token in sorted(expected - bodies)]
