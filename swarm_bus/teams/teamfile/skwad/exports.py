"""A workspace export, restated as a skwad-cli team."""

import re
from typing import Any

from swarm_bus.core.limits import name_key
from swarm_bus.teams.teamfile.shell_lines import NAME
from swarm_bus.teams.teamfile.skwad.objects import Fields, Notes
from swarm_bus.teams.teamfile.skwad.teams import as_name

_PLAIN_TERMINAL = "shell"


def as_team(data: dict[str, Any], notes: Notes) -> dict[str, Any]:
    export = Fields(data, "the export")
    workspace = Fields(export.take("workspace", dict, {}), "the workspace")
    team = {
        "name": workspace.take("name"),
        "personas": [_persona(each, notes) for each in export.take_objects("personas", "persona")],
        "agents": _agents(export.take_objects("agents", "agent"), notes),
    }
    workspace.note_the_rest(notes, but=["id"])
    export.note_the_rest(notes, but=["formatVersion", "appVersion"])
    return team


def _persona(fields: Fields, notes: Notes) -> dict[str, Any]:
    """The app has no placeholders, so whatever looks like one is text."""
    persona = {
        "name": fields.take_name(),
        "id": fields.take("id"),
        "instructions": re.sub(
            rf"(?=\$\{{{NAME}\}})", "$", fields.take("instructions", default="")
        ),
    }
    fields.note_the_rest(notes)
    return persona


def _agents(listed: list[Fields], notes: Notes) -> list[dict[str, Any]]:
    """The app lets agents share a name, and so a later one gets a number."""
    agents = []
    taken = set()
    for fields in listed:
        name = as_name(fields.take_name())
        kind = fields.take("agentType")
        if fields.take("isCompanion", bool):
            notes.add(f"{fields.owner} is a companion, and is left out.")
            continue
        if kind == _PLAIN_TERMINAL:
            notes.add(f"{fields.owner} is a plain shell, and is left out.")
            continue
        unique = name
        number = 1
        while name and name_key(unique) in taken:
            number += 1
            unique = f"{name}-{number}"
        taken.add(name_key(unique))
        agents.append(
            {
                "name": unique,
                "agent_type": kind,
                "folder": fields.take("folder"),
                "persona_id": fields.take("personaId"),
            }
        )
        fields.note_the_rest(notes, but=["id"])
    return agents
