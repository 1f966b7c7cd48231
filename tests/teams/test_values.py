"""`--set` and `${NAME}`."""

import json
import subprocess

import pytest

from swarm_bus.errors import Invalid
from swarm_bus.teams import TeamSource, team_file
from tests.support.stubs import started

pytestmark = pytest.mark.usefixtures("stub")

AWKWARD = "a  'b' \"c\" $(touch ran) `touch ran`; touch ran\n* \\ ${other} $${x} \\1 #"
MEMBER = '[[agents]]\nname = "A"\n'


def read(world, text, **values):
    path = world.project / "swarm.toml"
    path.write_text(text)
    return team_file.read(TeamSource(str(path), values=values), world.env)


def with_check(world, line, **values):
    return read(world, f"check = {json.dumps(line)}\n{MEMBER}", **values).rules


def output(world, argv, variables):
    env = world.env | dict(variables)
    return subprocess.check_output(argv, env=env, cwd=world.project, text=True)


def test_a_value_stays_text(world):
    member = 'prompt = "<${x}> $${x}"\nargs = ["${x}"]\nenv = { X = "${x}" }\npersona = "${x}"\n'
    command = 'agent = "claude"\ncommand = "claude --note ${x}"'
    [order] = read(world, MEMBER + member + command, x=AWKWARD).agents
    assert order.prompt == f"<{AWKWARD}> ${{x}}"
    assert (order.args, order.env, order.persona) == ([AWKWARD], {"X": AWKWARD}, AWKWARD)
    assert order.command == ["claude", "--note", AWKWARD]


@pytest.mark.parametrize(
    "line",
    [
        r"printf '[%s]' \<${x}\>",
        "printf '[%s]' \"<${x}>\"",
        "printf '[%s]' '<${x}>'",
        'printf \'[%s]\' "<$(printf %s "${x}")>"',
        "printf '[%s]' \"<$(printf %s ${x})>\"",
        "printf '[%s]' \"<`printf %s '${x}'`>\"",
        ": \"it's\" \\' $((1 << (2))) a#b # don't ${unset}\nprintf '[%s]' '<'${x}'>'",
        'sh -c \'printf "[<%s>]" "$1"\' sh ${x}',
        "y=${x}; printf '[%s]' \"<${y}>\"",
    ],
)
def test_a_value_is_one_piece_of_text_within_any_quotes(world, line):
    rules = with_check(world, line, x=AWKWARD)
    assert output(world, ["sh", "-c", rules.check], rules.variables) == f"[<{AWKWARD}>]"
    assert not (world.project / "ran").exists()


def test_nor_is_it_code_in_a_commands_shell(world):
    command = 'command = ["sh", "-c", "printf %s \'${x}\'"]'
    [order] = read(world, MEMBER + command, x=AWKWARD).agents
    assert order.agent == "custom"
    assert output(world, order.command, order.env) == AWKWARD


@pytest.mark.parametrize(
    "line", ["sh -c 'echo ${x}'", "eval echo ${x}", "echo $((${x} + 1))", "cat <<'E'\n${x}\nE"]
)
def test_a_place_where_it_could_not_stay_text_is_refused(world, line):
    with pytest.raises(Invalid, match=r"Line 1: .*(would be run|cannot be kept as text)"):
        with_check(world, line, x="1")


@pytest.mark.parametrize("line", ["x" * 100_001, "$(" * 1000 + "${x}"], ids=["long", "deep"])
def test_an_outsize_line_is_refused(world, line):
    with pytest.raises(Invalid, match="Put it in a script"):
        with_check(world, line, x="1")


def test_the_shell_keeps_its_own_names(world):
    line = "for f in a; do n=1; echo ${HOME} ${f} ${n} ${gone:-x} $gone \\${gone}; done"
    assert with_check(world, line).check == line
    assert with_check(world, "echo $${gone}").check == "echo ${gone}"


def test_every_missing_and_unused_name_is_given(world):
    text = f'setup = "make ${{a}}"\n{MEMBER}prompt = "${{b}} ${{c}}"\ncwd = "${{d}}"'
    (world.project / "swarm.toml").write_text(text)
    said = world.swarm("up", "--set", "c=1", "--set", "typo=hunter22", code=1)
    assert "no value for ${a}, ${b}, ${d}." in said
    assert 'Nothing uses "typo"' in said
    assert "hunter22" not in said + world.swarm("up", "--set", "hunter22", code=2)
    assert world.json("swarms") == []
    assert read(world, MEMBER, typo="1").remarks == ['Nothing uses the value "typo".']


@pytest.mark.parametrize("unrelated", ["", 'model = "m"\n'])
def test_a_placeholder_means_the_same_whatever_keys_the_file_has(world, unrelated):
    text = MEMBER + unrelated
    assert read(world, text + 'prompt = "$${HOME}"').agents[0].prompt == "${HOME}"
    with pytest.raises(Invalid, match=r"no value for \$\{HOME\}, \$\{x\}\..*\$\$\{NAME\}"):
        read(world, text + 'prompt = "${HOME} ${x}"')
    with pytest.raises(Invalid, match=r"no value for \$\{HOME\}\."):
        read(world, text + 'prompt = "${HOME} ${x}"', x="1")


def test_repo_is_the_current_folder_or_is_found_from_it(world):
    (world.project / "my teams").mkdir()
    (world.project / "my teams/t.toml").write_text(MEMBER + 'cwd = "${repo}"')
    for flags, folder in [([], ""), (["--set", "repo=my teams"], "my teams")]:
        [agent] = world.json("up", "my teams/t.toml", "--dry-run", *flags)["agents"]
        assert agent["cwd"] == str(world.project / folder)


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ({"a b": "1"}, "only letters"),
        ({"x": "\0"}, "NUL"),
        ({"x": "\udcff"}, "UTF-8"),
        ({"x": "x" * 100_001}, "over 100 kB"),
        ({"x": "x" * 100_000}, "over 16 MiB"),
        ({"repo": ""}, "is empty"),
    ],
)
def test_bad_values(world, values, problem):
    with pytest.raises(Invalid, match=problem):
        read(world, f'{MEMBER}prompt = "{"${x}" * 1000}"', **values)


def test_setup_and_merge_have_the_values_and_no_row_does(world):
    secret = "s3cret; exit 0"
    rules = (
        "setup = \"printf %s '${key}' >key.log\"\ncheck = 'cat key.log; grep -q ${word} a.txt'\n"
    )
    team = f"{rules}{MEMBER}worktree = true"
    world.commit({"swarm.toml": team, "a.txt": "good", ".gitignore": "*.log"})
    world.swarm("up", "--set", f"key={secret}", "--set", "word=good")
    tree = world.project / started(world, "A")["cwd"]
    assert (tree / "key.log").read_text() == secret
    world.commit({"a.txt": "bad"}, tree)
    refused = world.run("swarm", "merge")
    assert refused.returncode == 1
    assert "[SWARM_VALUE_key]" in refused.stdout
    world.commit({"a.txt": "good again"}, tree)
    world.swarm("merge")
    assert world.git("show", "swarm-merged/default:a.txt") == "good again"
    holders = world.state_files_with(secret)
    assert {path.parent.name for path in holders} == {"environments"}
    world.swarm("down")
    world.swarm("delete", "default")
    assert not any(path.exists() for path in holders)


def test_a_templates_merge_ignores_another_teams_file(world):
    world.commit({"swarm.toml": f'check = "false"\n{MEMBER}'})
    world.swarm("up", "--team", "dev")
    world.commit({"new.txt": "1"}, world.project / started(world, "Coder")["cwd"])
    world.swarm("merge")
    assert world.git("show", "swarm-merged/dev:new.txt") == "1"
