"""Write tests/slow.txt, the tests that a plain `scripts/test` leaves out.

    scripts/test --slow --junitxml=times.xml && .venv/bin/python -m scripts.slow_tests times.xml

The quick run gets a share of the whole run's time. It has the main jobs with real agents, each
file's quickest test unless that is slow too, and then as many more as fit, the quickest first.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from xml.etree import ElementTree

SHARE = 0.15
LONGEST = 5  # seconds, for a file's quickest test
ALWAYS = {
    "tests/runs/test_real_runs.py::test_a_team_splits_a_job_commits_and_reports",
    "tests/teams/test_real_templates.py::test_dev",
    "tests/work/test_real_work.py::test_one_agent_asks_another_and_uses_the_answer",
}


def times(report):
    """The seconds that each case took, by its test."""
    found = defaultdict(list)
    for case in ElementTree.parse(report).iter("testcase"):
        module, _, inner = case.get("classname").partition(".Test")
        parts = [module.replace(".", "/") + ".py", *([f"Test{inner}"] if inner else [])]
        found["::".join([*parts, case.get("name").partition("[")[0]])].append(
            float(case.get("time"))
        )
    return found


def main(report):
    took = times(report)
    quickest_first = sorted(took, key=lambda test: mean(took[test]))
    first_of_file = {test.partition("::")[0]: test for test in reversed(quickest_first)}
    quick = ALWAYS | {test for test in first_of_file.values() if sum(took[test]) < LONGEST}
    left = SHARE * sum(map(sum, took.values())) - sum(sum(took[test]) for test in quick)
    for test in quickest_first:
        if test not in quick and sum(took[test]) <= left:
            quick.add(test)
            left -= sum(took[test])
    Path("tests/slow.txt").write_text("".join(f"{test}\n" for test in sorted(took.keys() - quick)))


if __name__ == "__main__":
    main(*sys.argv[1:])
