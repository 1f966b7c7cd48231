import re
from pathlib import Path

import pytest

from swarm_bus.hosts import HOSTS
from swarm_bus.util.screen import Screen

CAPTURES = sorted((Path(__file__).parent / "screens").glob("*.ansi"))
RULE = "─" * 40


def expected(name):
    if "dialog" in name:
        return "blocked"
    if "exited" in name or "shell-mode" in name:
        return "unknown"
    if "busy" in name:
        return "busy"
    typed = (
        "draft" in name
        or "popup" in name
        or name in ("claude-after-interrupt", "copilot-after-interrupt")
    )
    return "draft" if typed else "empty"


def reading(host, screen):
    view = HOSTS[host].screens.read(screen)
    return view.state if view.state != "idle" else "draft" if view.draft else "empty"


def unstyled(text):
    return re.sub(r"\x1b\[[0-9;:]*m", "", text)


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
def test_captures(capture):
    host, text = capture.stem.split("-")[0], capture.read_text()
    assert reading(host, Screen(text, styled=True)) == expected(capture.stem)
    assert reading(host, Screen(unstyled(text))) == expected(capture.stem)
    # Copilot CLI's ruled box is drawn just as Claude Code's. The process tells them apart.
    for other in set(HOSTS) - {host} - ({"claude"} if host == "copilot" else set()):
        assert reading(other, Screen(text, styled=True)) != "empty"


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.stem)
@pytest.mark.parametrize("width", [24, 40, 60])
def test_a_screen_cut_short_never_looks_safer(capture, width):
    rows = unstyled(capture.read_text()).split("\n")
    cut = "\n".join(row if len(row) <= width else f"{row[: width - 1]}…" for row in rows)
    if expected(capture.stem) != "empty":
        assert reading(capture.stem.split("-")[0], Screen(cut)) != "empty"


@pytest.mark.parametrize(
    ("box", "result"),
    [
        ("\x1b[7mr\x1b[0;2mun the tests\x1b[0m", "empty"),
        ("\x1b[2mrun the tests\x1b[22m", "empty"),
        ("\x1b[7mr\x1b[0m", "draft"),
        ("\x1b[38;5;2mgreen\x1b[0m", "draft"),
        ("\x1b[38;2;2;2;2mdark\x1b[0m", "draft"),
        ("run th\x1b[2me tests\x1b[0m", "draft"),
        ('Try "this"', "draft"),
        ("\n  second line", "draft"),
        (f"quoting\n  {RULE}\n  ❯\xa0", "draft"),
    ],
)
def test_only_dim_text_counts_as_empty(box, result):
    screen = Screen(f"{RULE}\n❯\xa0{box}\n{RULE}\n  ? for shortcuts", styled=True)
    assert reading("claude", screen) == result


@pytest.mark.parametrize("host", HOSTS)
def test_wording_quoted_in_the_conversation_counts_for_nothing(host):
    folder = CAPTURES[0].parent
    quoted = [
        (folder / f"{host}-{name}.ansi").read_text() for name in ("busy", "dialog-permission")
    ]
    idle = (folder / f"{host}-idle-empty.ansi").read_text()
    assert reading(host, Screen("".join([*quoted, idle]), styled=True)) == "empty"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "❯ ",
        f"{RULE}\n❯\xa0\n{RULE}\n  ? for shortcuts\n$ ",
        f"{RULE}\n! \n{RULE}\n  ! for shell mode",
        f"{RULE}\n❯ 1. Yes\n{RULE}\n",
    ],
)
def test_anything_else_is_unknown(text):
    assert reading("claude", Screen(text)) == "unknown"


@pytest.mark.parametrize(
    ("text", "result"),
    [
        (f"{RULE}\n• ack\n{RULE}\n\n› Ask Codex to do anything\n\n  GPT", "empty"),
        ("\n› Ask Codex to do anything\n\n  and more\n\n  GPT", "draft"),
        ("\n›\n  second line\n\n  GPT", "draft"),
        ("\n› 1. Yes, proceed\n  2. No\n\n  Press a key", "unknown"),
        ("\n› Ask Codex to do anything\n\n  GPT\n$ ", "unknown"),
        ("\n! ls\n\n  GPT", "unknown"),
    ],
)
def test_codexs_shaded_box_without_its_colours(text, result):
    assert reading("codex", Screen(text)) == result


def test_the_terminals_own_opinion_is_heeded():
    suggestion = Screen(f"{RULE}\n❯\xa0run the tests\n{RULE}")
    empty = Screen(f"{RULE}\n❯\xa0\n{RULE}")
    assert reading("claude", suggestion) == "draft"
    assert reading("claude", suggestion._replace(box_empty=True)) == "empty"
    assert reading("claude", empty._replace(box_empty=False)) == "draft"
    assert reading("claude", empty._replace(dialog=True)) == "blocked"


@pytest.mark.parametrize("when", ["automatically at 6:21am", "shortly"])
def test_claude_codes_wait_for_a_usage_limit_is_no_dialog(when):
    footer = [
        "  ⚠ Usage limit reached · limit resets 6:21am",
        f"    Continuing {when} · esc to cancel",
    ]
    assert reading("claude", Screen("\n".join([RULE, "❯\xa0", RULE, *footer]))) == "empty"
