"""A delivery that is cut short, and what a person may do next.

The background job is kept away, so each test takes the steps itself and in a known order.
"""

from contextlib import closing, contextmanager
from unittest import mock

import pytest

from swarm_bus import Bus, plugins
from swarm_bus.errors import Conflict, StorageError
from swarm_bus.forge import claim_table, claims, follow, job, pull_request, remote, rules
from swarm_bus.forge.access import Refused
from swarm_bus.forge.claim_table import ClaimState
from swarm_bus.forge.client import Client
from swarm_bus.forge.connection import Outage
from swarm_bus.store import secrets
from swarm_bus.system import programs
from swarm_bus.system.background import Worker
from swarm_bus.system.paths import Home
from tests.forge.test_backlog import label_again, next_second
from tests.forge.test_opening import team
from tests.support import wait_for
from tests.support.runs import notifications

TURN = (
    "[ -e ~/hold ] && { touch ~/began; until [ -e ~/go ]; do sleep 0.05; done; }; "
    "echo more >> b.txt; git add b.txt; git commit -qm 'Add to b'; echo Added."
)


class Killed(BaseException):
    """Nothing catches it, so nothing more is stored or sent."""


@pytest.fixture(autouse=True)
def job_held(world):
    worker = Worker.begin(Home(str(world.state)), plugins.FORGE_JOB)
    world.cleanup.callback(worker.end)
    return worker


@contextmanager
def failing(owner, name, error, *, is_done=True):
    """A step fails each time, after it has done its work or instead of that."""
    step = getattr(owner, name)

    def faulty(*args, **options):
        if is_done or options.get("dry_run"):
            found = step(*args, **options)
        if options.get("dry_run"):
            return found
        raise error

    with mock.patch.object(owner, name, faulty):
        yield


def killed_after(world, forge, owner, name):
    """Issue 1 has run 1, whose delivery has got that far."""
    team(world, forge, TURN)
    forge.open_issue("Title", labels=["swarm"])
    with failing(owner, name, Killed()), pytest.raises(Killed):
        world.bus().runs.start(issue=1)
    return world.bus().runs


def refused(world, forge, owner, name):
    team(world, forge, TURN)
    forge.open_issue("Title")
    with failing(owner, name, Refused("No.", 403), is_done=False):
        assert "No." in world.bus().runs.start(issue=1).forge_error
    return world.bus().runs


def claim(world):
    return claim_table.of_run(world.database(), 1)


def resume_on_a_moved_base(world, forge):
    """The earlier result is then no ancestor of the next, unless the worktree has taken it in."""
    forge.push("main", {"news": "1"})
    (world.home / "hold").touch()
    runs = world.bus().runs
    runs.resume(1, prompt="More.", detach=True)
    wait_for((world.home / "began").exists, 60)
    forge.push("main", {"news": "2"})
    forge.fetch()
    (world.home / "go").touch()
    return runs.wait(1, timeout=80)


@pytest.mark.parametrize("end", ["merge", "close"])
def test_an_unrecorded_pull_request_that_has_ended_is_left_so(world, github, end):
    told = notifications(world)
    runs = killed_after(world, github, Client, "open_pull")
    [pull] = github.pulls()
    getattr(github, end)(pull.number)
    github.git("update-ref", "-d", f"refs/heads/{pull.branch}")
    assert runs.wait(1).forge_error is None
    assert (github.branches(), len(github.pulls())) == (["main"], 1)
    assert (runs.get(1).pr.state, world.state_files_with(github.token)) == (f"{end}d", [])
    [news] = wait_for(told)
    assert f") is {end}d." in news["text"]


def test_work_that_was_merged_is_not_said_to_be_unpushed(world, github):
    runs = killed_after(world, github, Client, "comment")
    github.merge(2)
    assert runs.wait(1).forge_error is None


def test_a_run_that_is_cancelled_by_a_closing_does_not_say_that_it_is_open(world, github):
    told = notifications(world)
    team(world, github, TURN)
    runs = world.bus().runs
    number = runs.start(issue=github.open_issue("Title")).pr.number
    (world.home / "hold").touch()
    runs.resume(1, prompt="More.", detach=True)
    github.close(number)
    follow.advance(world.database(), claim(world))
    wait_for(lambda: len(told()) == 2)
    [news] = [each["text"] for each in told() if "cancelled" in each["text"]]
    assert ") is closed." in news


def test_an_unrecorded_pull_request_that_was_rewritten_is_followed(world, github):
    runs = killed_after(world, github, Client, "open_pull")
    [pull] = github.pulls()
    github.git("update-ref", f"refs/heads/{pull.branch}", github.push("other", {"other": "1"}))
    assert "rewritten" in runs.wait(1).forge_error
    assert (claim(world).pr, claim(world).is_live) == (pull.number, True)
    assert "could not deliver" not in "".join(github.comments(1))


@pytest.mark.parametrize("word", ["get-url", "--show-toplevel", "merge-base", "--reverse"])
def test_a_git_that_dies_does_not_lose_an_unrecorded_pull_request(world, github, word):
    runs = killed_after(world, github, Client, "open_pull")
    run = programs.run

    def dying(argv, **options):
        return run(["sh", "-c", "kill -9 $$"] if word in argv else argv, **options)

    with mock.patch.object(programs, "run", dying):
        claims.publish_run(world.database(), 1)
    assert "no remote" not in (claim(world).trouble or "")
    assert runs.wait(1).forge_error is None
    assert (claim(world).pr, claim(world).state) == (2, ClaimState.OPEN)
    [comment] = github.comments(1)
    assert "#2" in comment


def test_a_refused_look_does_not_lose_an_unrecorded_pull_request(world, github):
    runs = killed_after(world, github, Client, "open_pull")
    with failing(Client, "find_pull", Refused("No.", 403)):
        assert "keeps trying" in runs.wait(1).forge_error
    assert (runs.wait(1).pr.number, len(github.comments(1))) == (2, 1)


def test_no_pull_request_is_opened_for_an_issue_that_was_closed_after_the_push(world, github):
    team(world, github, TURN)
    runs = world.bus().runs
    with failing(Client, "open_pull", Outage("Away."), is_done=False):
        runs.start(issue=github.open_issue("Title"))
    github.close(1)
    assert "nothing was pushed" not in runs.wait(1).forge_error
    assert (github.pulls(), world.state_files_with(github.token)) == ([], [])


@pytest.mark.parametrize("fault", ["kill after the push", "refused opening"])
def test_a_resume_goes_on_with_the_branch_that_has_no_pull_request(world, github, fault):
    if fault == "refused opening":
        refused(world, github, Client, "open_pull")
    else:
        killed_after(world, github, remote, "push")
    found = resume_on_a_moved_base(world, github)
    [pull] = github.pulls()
    assert (github.branches(), pull.head) == (["main", pull.branch], found.commit)


def test_a_pull_request_that_is_opened_as_a_resume_begins_is_followed(world, github):
    """The command that resumes also revives the job, which finishes the delivery."""
    killed_after(world, github, pull_request.Publication, "_name_branch")
    alone = claims._alone

    def after_the_job(db, held):
        with mock.patch.object(claims, "_alone", alone):
            claims.publish(db, held)
        patch.stop()
        return alone(db, held)

    patch = mock.patch.object(claims, "_alone", after_the_job)
    patch.start()
    found = resume_on_a_moved_base(world, github)
    assert [pull.head for pull in github.pulls()] == [found.commit]
    assert claim(world).state is ClaimState.OPEN


def test_a_resume_that_meets_a_full_disk_leaves_no_run_that_will_deliver_nothing(world, github):
    runs = refused(world, github, remote, "push")
    with failing(claims, "keep_environment", StorageError("Full.")), pytest.raises(StorageError):
        runs.resume(1, prompt="More.", detach=True)
    assert (runs.get(1).state, claim(world).is_live) == ("done", False)
    assert runs.resume(1, prompt="More.").pr.number == 2


def test_a_resume_opens_no_pull_request_beside_that_of_a_later_run(world, github):
    runs = refused(world, github, remote, "push")
    url = runs.start(issue=1).pr.url
    world.bus().cleanup.delete("t-2")
    job.Follower(world.database(), claim_table.of_run(world.database(), 2)).poll()
    with pytest.raises(Conflict, match=url):
        runs.resume(1, prompt="More.")
    assert len(github.pulls()) == 1


def test_another_pull_request_from_a_name_that_was_only_chosen_is_not_its_own(world, github):
    runs = killed_after(world, github, pull_request.Publication, "_name_branch")
    name = claim(world).branch
    github.push(name, {"theirs": "1"})
    theirs = github.open_pull(name)
    github.merge(theirs)
    github.git("update-ref", "-d", f"refs/heads/{name}")
    found = runs.wait(1)
    assert [(pull.number, pull.head) for pull in github.pulls() if pull.state == "open"] == [
        (found.pr.number, found.commit)
    ]


def test_a_pull_request_that_the_person_has_opened_from_its_branch_is_taken_up(world, github):
    runs = refused(world, github, Client, "open_pull")
    theirs = github.open_pull(claim(world).branch)
    assert runs.resume(1, prompt="More.").pr.number == theirs
    assert github.comments(1)[-1].endswith(f"\nswarm's work on this is in #{theirs}.")


def test_an_outage_does_not_cost_the_comment_on_a_refusal(world, github):
    team(world, github, TURN)
    with failing(remote, "push", Refused("No."), is_done=False):
        with failing(Client, "comment", Outage("Away."), is_done=False):
            world.bus().runs.start(issue=github.open_issue("Title"))
        assert "No." in world.bus().runs.wait(1).forge_error
    [comment] = github.comments(1)
    assert "could not deliver" in comment


def test_an_issue_is_free_as_soon_as_its_pull_request_is_closed(world, github):
    team(world, github, TURN)
    runs = world.bus().runs
    github.close(runs.start(issue=github.open_issue("Title")).pr.number)
    assert runs.start(issue=1).pr.number == 3
    assert claim(world).state is ClaimState.CLOSED


def test_a_new_label_takes_an_issue_whose_unfinished_delivery_was_closed(world, github):
    killed_after(world, github, Client, "comment")
    github.close(2)
    label_again(github, 1)
    [found] = world.bus().backlogs.take(label="swarm")
    assert (found.state, found.run) == ("opened", 2)


def test_a_closed_pull_request_counts_though_its_comment_and_its_state_are_lost(world, forge):
    killed_after(world, forge, Client, "open_pull")
    next_second()
    forge.close(2)
    with Bus(env=world.env | {"SWARM_HOME": str(world.root / "new")}) as other:
        assert "#2 has been closed" in other.backlogs.take(label="swarm", dry_run=True)[0].reason
        label_again(forge, 1)
        assert other.backlogs.take(label="swarm", dry_run=True)[0].state == "would_take"


def test_a_second_label_that_an_issue_had_already_does_not_take_it_again(world, github):
    team(world, github, TURN)
    (world.home / "hold").touch()
    github.open_issue("Title", labels=["first", "swarm"])
    backlogs = world.bus().backlogs
    backlogs.take(label="first", follow=True, max_runs=1)
    world.bus().runs.cancel(1)
    assert "Run 1 has had it" in backlogs.take(label="swarm", dry_run=True)[0].reason
    label_again(github, 1)
    assert backlogs.take(label="swarm", dry_run=True)[0].state == "would_take"


def test_the_job_deletes_a_token_that_a_killed_step_has_left(world, github, job_held):
    team(world, github, TURN)
    github.merge(world.bus().runs.start(issue=github.open_issue("Title")).pr.number)
    killed = failing(secrets, "forget_unused_variables", Killed(), is_done=False)
    with killed, pytest.raises(Killed):
        follow.advance(world.database(), claim(world))
    with mock.patch.object(job_held, "end"):
        job.serve(job_held)
    assert world.state_files_with(github.token) == []


def test_a_step_that_has_seen_other_facts_than_the_job_is_soon_taken_again(world, github):
    """As when Gitea looks for conflicts again between the job's look and the step's own."""
    team(world, github, TURN, auto_merge=True)
    run = world.bus().runs.start(issue=github.open_issue("Title"))
    github.check(run.commit, "success")
    with (
        mock.patch.object(rules, "SETTLING", 0),
        mock.patch("swarm_bus.forge.step.take") as take,
        closing(job.Follower(world.database(), claim(world))) as follower,
    ):
        wait_for(lambda: follower.poll() and take.call_count == 2)
