"""Starting and ending members' programs: in a tab, or as one process for each turn.

Each is a `runner`, a small process that lasts, and that starts the agent for one `turn` at a time
with the hooks and the `swarm` command of its `kit`. A `crew` does for runners what tabs do for
other agents.
"""
