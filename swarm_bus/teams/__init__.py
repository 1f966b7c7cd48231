"""Starting and stopping agents: team files, tabs, worktrees and merging."""
