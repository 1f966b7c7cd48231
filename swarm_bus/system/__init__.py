"""The machine: processes, locks, other programs, git, paths and settings."""
