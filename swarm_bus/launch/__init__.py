"""Starting and ending members' programs.

Every start goes the same way, be it for `swarm up`, `spawn`, `run` or `restart`:

1. `spawn.start` takes a `spec`, which says what to start, and reserves the member's name.
2. `conversation` decides whether an earlier conversation goes on, and what the agent is told first.
3. `program` gets the folder ready, and says what is to run there. That is written to a start file.
4. A `launcher` opens a place in which a keeper starts a process from that file. The process takes
   the reserved name.
5. When the process ends, its keeper reports to `exits`. After a crash it waits, so that
   `spawn.restart` has only to write the start file again.

There are three launchers. With `tabs`, the place is a terminal's tab, `keeper` runs in it, and the
process becomes the agent. With `runners`, a run is the keeper, and the process is a `runner`, which
starts the agent once for each turn. With `standing`, the process is a runner too, and its keeper is
`runner_keeper`, one background process for the swarm.
"""
