import os
import sys

from benchmarks import (
    against,
    commands,
    hop,
    latency,
    machines,
    merges,
    person,
    runs,
    size,
    supervision,
    sweep,
    tasks,
    timeline,
    tokens,
)
from benchmarks.measure import run

GROUPS = [
    hop.between_agents,
    hop.hops_floor,
    latency.to_the_model,
    latency.to_codex,
    latency.over_acp,
    commands.start_up,
    commands.many_panes,
    commands.long_history,
    commands.channel_history,
    commands.waiting,
    supervision.idle_supervisor,
    supervision.crash,
    person.phone,
    person.page,
    person.first_page,
    runs.overhead,
    runs.waiting_tasks,
    tokens.dev_tokens,
    merges.many_members,
    machines.across_machines,
    machines.many_machines,
    machines.racing_machines,
    machines.large_join,
    machines.hubs_disk,
    size.many_leases,
    tasks.many_tasks,
    size.long_jobs,
    size.busy_dashboard,
    sweep.everything,
    timeline.one_push,
    timeline.many_looks,
]


chosen = [group for group in GROUPS if group.__name__ in sys.argv[1:] or not sys.argv[1:]]
if other := os.environ.pop("BENCH_AGAINST", None):
    against.compare(other, os.path.basename(other), [group.__name__ for group in chosen])
else:
    print("| Work | Median | Ratio | Target |\n|---|---|---|---|")
    for group in chosen:
        run(group)
