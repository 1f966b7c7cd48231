"""Claude Code."""

from collections.abc import Sequence

from swarm_bus.hosts.base import Host

# The errors that no retry mends, as its hooks and its transcript name them.
FINAL_ERRORS = (
    "authentication_failed",
    "oauth_org_not_allowed",
    "account_on_hold",
    "verification_required",
    "billing_error",
    "invalid_request",
    "model_not_found",
)
BYPASS_FLAG = "--dangerously-skip-permissions"
_INSTALLED_AT = ("/claude/versions/", "/claude-code/cli.js")


class Claude(Host):
    name = "claude"
    title = "Claude Code"
    oldest_version = "2.1.224"  # the first with an inbox socket
    session_variable = "CLAUDE_CODE_SESSION_ID"
    tool_variable = "CLAUDECODE"
    private_variables = (
        "CLAUDECODE",
        "CLAUDE_PID",
        "CLAUDE_PROJECT_DIR",
        "CLAUDE_CODE_SESSION",
        "CLAUDE_CODE_MESSAGING",
        "CLAUDE_CODE_CHILD",
        "CLAUDE_CODE_ENTRYPOINT",
    )
    folder_variable = "CLAUDE_CONFIG_DIR"
    key_variables = (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_FOUNDRY_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
    )

    def runs_as(self, argv: Sequence[str]) -> bool:
        program = " ".join(argv[:2])
        return super().runs_as(argv) or any(path in program for path in _INSTALLED_AT)


HOST = Claude()
