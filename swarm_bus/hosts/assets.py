"""What swarm gives every host: the hook script and the skills."""

import re
import shlex
import sys
import sysconfig
from pathlib import Path

from swarm_bus.hosts.base.install import ScriptPlan
from swarm_bus.system.paths import Home

_PACKAGE = Path(__file__).parents[1]
# A wheel carries hooks/ and skills/ inside the package; a checkout has them beside it.
ASSETS = _PACKAGE if (_PACKAGE / "skills").is_dir() else _PACKAGE.parent


def skills() -> dict[str, str]:
    """The skills' texts, by their paths in a host's home for them."""
    paths = sorted(ASSETS.glob("skills/*/SKILL.md"))
    return {str(path.relative_to(ASSETS)): path.read_text(encoding="utf-8") for path in paths}


def script(home: Home, for_host: ScriptPlan) -> str:
    """The hook script, with its blanks filled in."""
    imports = dict.fromkeys([str(_PACKAGE.parent), sysconfig.get_path("platlib")])
    values = {
        "@PYTHON@": shlex.quote(sys.executable),
        "@IMPORTS@": shlex.quote(":".join(imports)),
        "@HOME@": shlex.quote(home.root),
        "@SESSION_KEY@": shlex.quote(f'"{for_host.session_key}"'),
        "@LAUNCH_MARK@": shlex.quote(for_host.launch_mark),
        "@SUBAGENT_MARK@": shlex.quote(for_host.subagent_mark),
        "@QUESTION_MARK@": shlex.quote(for_host.question_mark),
        "@SLEEPING@": for_host.sleeping,
    }
    template = (ASSETS / "hooks" / "hook.sh").read_text(encoding="utf-8")
    return re.sub("@[A-Z_]+@", lambda blank: values[blank[0]], template)


def guide() -> str:
    """The swarm skill as part of a prompt, for an agent that cannot load it or start others."""
    text = skills()["skills/swarm/SKILL.md"].partition("\n---\n")[2]
    sections = text.strip().split("\n## ")
    return "\n## ".join(each for each in sections if not each.startswith("Growing"))
