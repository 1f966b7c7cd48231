"""Claude Code's command lines."""

import json
from collections.abc import Mapping, Sequence

from swarm_bus.hosts.base.commands import BaseCommands, CommandLine, Options
from swarm_bus.hosts.claude import BYPASS_FLAG, read_only, settings

_CMUX_KEEPS = "CMUX_PRESERVE_CLAUDE_AUTH_SELECTION_ENV"
_CMUX_KEEPS_NAMES = f"{_CMUX_KEEPS}_KEYS"


class Commands(BaseCommands):
    can_allow_tools = True
    loosening_flags = (BYPASS_FLAG, "--allow-dangerously", "--allowedTools", "--allowed-tools")

    def interactive(self, options: Options) -> CommandLine:
        line = for_any_session(options)
        resume = [f"--resume={options.resume}"] if options.resume else []
        prompt = [] if options.prompt is None else ["--", options.prompt]
        return line._replace(arguments=[*resume, *line.arguments, *prompt])


def for_any_session(
    options: Options, hooks: Mapping[str, Sequence[object]] = {}, *, is_trusted: bool = True
) -> CommandLine:
    """All but the prompt and the conversation. Of two flags the later wins, so limits come last.

    Of a folder that is not trusted, it takes only CLAUDE.md and the rules that refuse.
    """
    flags = [BYPASS_FLAG] if options.autonomous else []
    if not is_trusted:
        flags += settings.flags_loading("user", options)
    flags += [f"--allowedTools={tool}" for tool in options.allowed_tools]
    if options.model:
        flags.append(f"--model={options.model}")
    flags += options.extra_arguments
    if options.read_only:
        flags += read_only.flags_for(options)
        given, env = read_only.settings_for(options)
    else:
        given = settings.in_arguments(options) if hooks else {}
        env = settings.take_variables(given)
    if not is_trusted:
        refused = settings.refusals(*settings.of_project(options))
        given.setdefault("permissions", {}).setdefault("deny", []).extend(refused)
        env |= settings.WITH_PROJECT_NOTES
    for trigger, groups in hooks.items():
        given.setdefault("hooks", {}).setdefault(trigger, []).extend(groups)
    if given:
        flags.append(f"{settings.FLAG}={json.dumps(given)}")
    return CommandLine(flags, env | _kept_in_cmux([*options.own_variables, *env], options.env))


def _kept_in_cmux(names: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """Have the Cmux app's wrapper pass on a member's own key and model, which it would drop.

    Only those are named: a key from the user's shell would move a subscriber to paying by use.
    """
    own = [name for name in names if name.startswith(("ANTHROPIC_", "CLAUDE_"))]
    already = env.get(_CMUX_KEEPS_NAMES, "") if env.get(_CMUX_KEEPS) else None
    if not own or already == "":  # with no names, it keeps them all
        return {}
    return {_CMUX_KEEPS: "1", _CMUX_KEEPS_NAMES: ",".join(filter(None, [already, *own]))}
