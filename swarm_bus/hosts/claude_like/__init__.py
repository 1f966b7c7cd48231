"""The conventions of Claude Code that Codex follows too. No other host has to."""
