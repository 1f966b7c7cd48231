"""Jobs, roles, templates, `init` and `up --dry-run`."""

import json
import tomllib

import pytest

from swarm_bus.errors import Conflict, Invalid, NotFound
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")

PAIR = '[[agents]]\nname = "A"\n[[agents]]\nname = "Lead"\n'


def write(world, text):
    path = world.project / "swarm.toml"
    path.write_text(text)
    return str(path)


def plan(world, text, **values):
    return world.bus().plan(write(world, text), values=values)


def test_the_entry_member_alone_gets_the_job(world):
    write(world, f'prompt = "Mend the roof."\nentry = "lead"\n{PAIR}prompt = "You lead."')
    world.swarm("up")
    assert started(world, "Lead")["argv"][-1].endswith("You lead.\n\nMend the roof.")
    assert "roof" not in started(world, "A")["argv"][-1]


def test_a_job_for_a_member_that_runs_already_is_the_next_run(world):
    write(world, PAIR)
    assert world.run("swarm", "up", "--set", "prompt=one").stderr == ""
    assert "Run 2 is queued" in world.swarm("up", "--set", "prompt=two")
    runs = [(each["prompt"], each["state"]) for each in world.json("runs")]
    assert runs == [("one", "running"), ("two", "queued")]


@pytest.mark.parametrize(
    ("top", "own", "given", "prompt"),
    [
        ("", "", "job", "job"),
        ("old", "", "job", "job"),
        ("Do: ${prompt}", "Hi", "job", "Hi\n\nDo: job"),
        ("", "Do ${prompt} now", "job", "Do job now"),
        ("${prompt}", "Do ${prompt} now", "job", "Do job now"),
        ("job", "Do ${prompt} now", None, "Do job now"),
        ("${prompt}", "", None, None),
    ],
)
def test_the_job_is_given_once(world, top, own, given, prompt):
    values = {"prompt": given} if given else {}
    found = plan(world, f'prompt = "{top}"\n[[agents]]\nname = "A"\nprompt = "{own}"', **values)
    assert (found.agents[0].prompt or None, found.notes) == (prompt, ())


def test_a_dry_run_shows_the_team_and_stores_nothing(world):
    world.commit({"a.txt": "1"})
    write(
        world,
        'name = "ridge"\n[personas]\ncritic = "Doubt it."\n'
        '[[agents]]\nname = "A"\npersona = "Critic"\nread_only = true\nenv = { KEY = "hunter22" }\n'
        '[[agents]]\nname = "B"\nagent = "Codex"\npersona = "Be brief."\nworktree = true\n'
        '[[agents]]\nname = "Far"\nendpoint = "http://127.0.0.1:9"\n',
    )
    found = world.json("up", "--dry-run")
    keys = ("name", "agent", "persona", "read_only", "worktree")
    assert [tuple(agent[key] for key in keys) for agent in found["agents"]] == [
        ("A", "claude", "Doubt it.", True, False),
        ("B", "codex", "Be brief.", False, True),
        ("Far", "a2a", None, False, False),
    ]
    text = world.swarm("up", "--dry-run")
    assert found["name"] == "ridge"
    assert "A: claude, gets the job, read-only" in text
    assert "hunter22" not in text + str(found)
    assert world.json("swarms") == []
    assert world.git("branch").split() == ["*", "main"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f'entry = "Leed"\n{PAIR}', 'Line 1: "entry" is "Leed".* Did you mean "Lead"'),
        (f"max_tasks = 0\n{PAIR}", 'Line 1: Make "max_tasks" above 0'),
        (f"[personas]\nx = 1\n{PAIR}", "Line 2: Write a persona as x ="),
        (f'{PAIR}command = "a \'b"', 'Line 5: "command" cannot be split'),
        (f'[personas]\ncheck = "make"\n{PAIR}', 'Line 2: "check" would be a persona here'),
        (f'[personas]\nx = "a"\nX = "b"\n{PAIR}', 'Line 3: There is already a persona named "X"'),
        (f'{PAIR}entry = "A"', 'Line 5: Unknown key "entry". It belongs at the top'),
        (f'model = "m"\n{PAIR}', 'Line 1: Unknown key "model". It belongs in a member'),
        (f'{PAIR}agent = ["codex", "claude"]\ncommand = "claude"', "Line 6: .* not for a list"),
        (f"{PAIR}command = []", 'Line 5: "command" is empty'),
        (f"{PAIR}command = 1", "should be text in quotes or a list"),
        (f'{PAIR}agent = ["claude", "codx"]', "Line 5: A list of agents has"),
    ],
)
def test_mistakes_come_with_their_lines(world, text, problem):
    with pytest.raises(Invalid, match=problem):
        plan(world, text)


@pytest.mark.parametrize("template", ["dev", "review"])
@pytest.mark.parametrize(("missing", "left"), [("claude", "codex"), ("codex", "claude")])
def test_one_host_is_enough_for_a_template(world, template, missing, left):
    world.commit({"a.txt": "1"})
    (world.bin / missing).unlink()
    world.env["PATH"] = f"{world.bin}:/nowhere"
    found = world.bus().plan(template=template, values={"repo": str(world.project)})
    assert {(member.agent, member.cwd) for member in found.agents} == {(left, str(world.project))}
    assert all(member.read_only != member.worktree and member.persona for member in found.agents)
    assert found.notes == ()


def test_a_problem_that_every_member_has_is_said_once(world):
    world.commit({"a.txt": "1"})
    for host in ("claude", "codex"):
        (world.bin / host).unlink()
    world.env["PATH"] = f"{world.bin}:/nowhere"
    with pytest.raises(Invalid, match=r"Line \d+, line \d+") as refusal:
        world.bus().plan(template="review", values={"repo": str(world.project)})
    assert str(refusal.value).count("Install") == 1


def test_init_writes_a_template_and_never_overwrites(world):
    (world.project / "review").mkdir()
    world.swarm("init", "Review")
    assert world.json("up", "--dry-run") == world.json("up", "--dry-run", "--team", "review")
    assert "exists already" in world.swarm("init", code=1)
    assert "needs no converting" in world.swarm("init", "swarm.toml", code=1)
    assert tomllib.loads((world.project / "swarm.toml").read_text())["name"] == "review"


def test_what_is_no_team(world):
    assert "`swarm init` writes one" in world.swarm("up", code=1)
    assert "Did you mean --team dev?" in world.swarm("up", "dev", code=1)
    assert "not both" in world.swarm("up", "a.toml", "--team", "dev", code=2)
    with pytest.raises(NotFound, match='Did you mean "review"'):
        world.bus().init("reviw")
    with pytest.raises(NotFound, match="There are: dev, review"):
        world.bus().plan(template="../x")


def test_max_tasks_counts_the_unfinished(world):
    write(world, 'max_tasks = 2\n[[agents]]\nname = "A"')
    world.swarm("up")
    tasks = world.member("Alice").tasks
    first = tasks.add("one")
    tasks.add("two")
    with pytest.raises(Conflict, match=r"2 unfinished tasks at once \(max_tasks"):
        tasks.add("three")
    tasks.cancel(first.id)
    tasks.add("three")
    assert len(tasks.list()) == 3


def read_only(world, **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"agent": "claude", **keys}.items()]
    return plan(world, "\n".join([f"{PAIR}read_only = true", *lines]))


@pytest.mark.parametrize(
    "keys",
    [
        {"args": ["--"]},
        {"agent": "codex", "args": ["--profile", "mine"]},
        {"command": "sh -c claude"},
        {"command": ["sh", "-c", 'claude "$@"']},
        {"command": ["sh", "-c", 'claude | tee log "$@"', "sh"]},
        {"command": ["sh", "-c", 'claude # mine "$@"', "sh"]},
        {"command": ["sh", "-c", 'X=1 claude --dangerously-skip-permissions "$@"', "sh"]},
    ],
)
def test_read_only_is_refused_where_the_host_would_not_get_its_limits(world, keys):
    with pytest.raises(Invalid, match="read-only member"):
        read_only(world, **keys)


@pytest.mark.parametrize("line", ['mkdir -p logs && codex "$@"', 'exec my-wrapper "$@"'])
def test_a_read_only_member_may_start_through_a_shell_line(world, line):
    assert read_only(world, agent="codex", command=["sh", "-c", line, "sh"]).agents[1].read_only


def test_a_mistyped_persona_gets_a_note(world):
    [note] = plan(world, f'[personas]\ncritic = "Doubt it."\n{PAIR}persona = "critc"').notes
    assert note.endswith('Did you mean "critic"?')


def test_a_dry_run_shows_all_that_decides_what_runs_or_is_sent(world):
    far = '[[agents]]\nname = "Far"\nendpoint = "http://127.0.0.1:9"\ntoken_env = "FAR_TOKEN"'
    write(world, f'check = "# quick\\nmake"\n{PAIR}env = {{ NODE_OPTIONS = "-r x" }}\n{far}')
    text = world.swarm("up", "--dry-run", env={"FAR_TOKEN": "hunter22"})
    assert "env      NODE_OPTIONS\n" in text
    assert "token    from $FAR_TOKEN\n" in text
    assert "check: # quick\n       make\n" in text
    assert "hunter22" not in text
