"""The real hosts that tests drive, a module each. The contract suite runs against all of them."""

from tests.support.host_drivers.claude import Claude
from tests.support.host_drivers.codex import Codex
from tests.support.host_drivers.copilot import Copilot
from tests.support.host_drivers.gemini import Gemini
from tests.support.host_drivers.opencode import OpenCode

HOST_DRIVERS = {
    "claude": Claude,
    "codex": Codex,
    "gemini": Gemini,
    "opencode": OpenCode,
    "copilot": Copilot,
}
