"""The page, in a real browser at a phone's width."""

import json
import os
import re
import signal
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from swarm_bus.errors import WaitTimeout
from swarm_bus.web.pages import ROWS
from tests.members.test_transcript import path, say  # noqa: F401
from tests.support import wait_for
from tests.support.browser import DESK, PATIENCE, PHONE, chromium, scrolls_sideways
from tests.support.runs import awaited, write_team
from tests.support.terminals import TmuxServer

# ruff: noqa: F402, F811

HOSTILE = '"><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}' + "W" * 90


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


class Tab:
    """A paired tab, which notes every error of the script and breach of the content policy."""

    def __init__(self, context, web):
        self.page = context.new_page()
        self.faults = []
        self.page.on("pageerror", self.faults.append)
        self.page.on("dialog", self.faults.append)
        self.page.on("console", lambda said: "Policy" in said.text and self.faults.append(said))
        self.base = web.pair(self.page)

    def open(self, path):
        self.page.goto(self.base + path)
        return self.page


@pytest.fixture
def tab(browser, web):
    with browser.new_context(**PHONE) as context:
        context.set_default_timeout(PATIENCE)
        paired = Tab(context, web)
        yield paired
    assert paired.faults == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name)


def ask(member, question, *options):
    with pytest.raises(WaitTimeout):
        member.ask("Human", question, options=options, timeout=0)
    return member.alerts.list()[-1]


def scripted(script):
    return {"name": "Dev", "worktree": True, "command": ["sh", "-c", script]}


def test_a_real_agents_request_and_question_are_answered(world, hosts, tab):
    write_team(world, {"name": "Dev", "agent": "claude", "prompt": "hello"})
    world.swarm("install", "--host", "claude")
    tmux = TmuxServer(world)
    tmux.open()
    world.swarm("up", env=tmux.outside)
    [pane] = [pane for pane in tmux.panes() if pane.title() == "t/Dev"]
    dev = hosts.running_in("claude", pane)
    dev.await_rest()
    page = tab.page
    waiting = page.locator(".alert:not(.ended)")

    dev.say("ASK{{touch allowed}}")
    expect(waiting).to_contain_text("command: touch allowed")
    expect(page).to_have_title("(1) Needs you · swarm")
    button(waiting, "Allow").tap()
    dev.until((world.project / "allowed").exists)
    dev.await_rest()

    dev.say("ASK{{touch always}}")
    expect(waiting).to_contain_text("command: touch always")
    button(waiting, "Always").tap()
    dev.until((world.project / "always").exists)
    dev.await_rest()
    (world.project / "always").unlink()
    dev.run("touch always", "ASK")
    assert (world.project / "always").exists()

    dev.say("ASK{{touch denied}}")
    expect(waiting).to_contain_text("command: touch denied")
    waiting.get_by_text("Deny with a reason").tap()
    waiting.get_by_label("Your reason").fill("use the Makefile")
    button(waiting, "Send").tap()
    dev.hears("The user has denied this. use the Makefile")
    dev.await_rest()
    assert not (world.project / "denied").exists()

    options = [{"label": port, "description": "a port"} for port in ("80", "8080")]
    question = {"question": "Which port?", "header": "Port", "multiSelect": False}
    asked = json.dumps({"questions": [question | {"options": options}]})
    dev.submit(f"TOOL{{{{AskUserQuestion {asked} }}}}")
    button(waiting, "8080").tap()
    dev.hears('"Which port?"="8080"')

    link(page, "Screen").first.tap()
    expect(page.get_by_role("region", name="Dev’s screen")).to_contain_text("8080")
    link(page, "Transcript").tap()
    expect(page.locator("summary", has_text="touch allowed")).to_be_visible()
    assert not scrolls_sideways(page)


def test_a_dead_member_is_restarted(world, stub, tmux, tab):
    write_team(world, {"name": "Dev", "restart": False})
    tmux.open()
    world.swarm("up", env=tmux.outside)
    team = world.bus("Dev", "t")
    team.tasks.claim(team.tasks.add("unfinished").id)
    first = team.member("Dev").pid
    os.kill(first, signal.SIGKILL)
    button(tab.page, "Restart").tap()
    expect(tab.page.get_by_role("status")).to_contain_text("Restarted Dev")
    assert team.member("Dev").pid not in (first, None)


def test_an_update_keeps_the_draft_the_focus_and_the_place(world, tab, alice, bob):
    first, second, *_ = (ask(alice, f"Question {n}?\n" + "more\n" * 8, "yes") for n in range(4))
    page = tab.open("/")
    card = page.locator(f"#alert-{second.id}")
    box = card.get_by_label("Write an answer")
    box.fill("half an ans")
    page.evaluate("scrollTo(0, 300)")
    before = box.bounding_box()

    world.person("reply", str(first.message), "from a shell")
    newest = ask(bob, "And this?")
    expect(page.locator(f"#alert-{first.id} .outcome")).to_be_visible()
    expect(page.locator(f"#alert-{newest.id}")).to_contain_text("And this?")
    assert page.evaluate("scrollY") == 300
    assert box.bounding_box() == pytest.approx(before, abs=1)
    page.keyboard.type("wer")
    expect(box).to_have_value("half an answer")

    world.person("reply", str(second.message), "this came first")
    expect(card.locator(".outcome")).to_be_visible()
    button(card, "Send").tap()
    expect(card.get_by_role("alert")).to_contain_text("already")
    expect(box).to_have_value("half an answer")
    assert [each.body for each in alice.inbox()] == ["from a shell", "this came first"]

    link(page, "Clear answered").tap()
    expect(page.locator(".alert")).to_have_count(3)


def test_a_button_that_has_just_appeared_does_nothing(tab, alice):
    page = tab.open("/")
    page.evaluate(
        """new MutationObserver((_, watch) => {
             const option = document.querySelector("button[value=early]");
             if (option) { watch.disconnect(); option.click(); }
           }).observe(document.body, {childList: true, subtree: true})"""
    )
    ask(alice, "Which?", "early", "meant")
    button(page, "meant").tap()
    assert [each.body for each in alice.inbox(wait=60)] == ["meant"]


def test_a_question_is_answered_with_the_keyboard_alone(tab, alice):
    alert = ask(alice, "Which?", "this", "that")
    page = tab.open("/")
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab"):  # skip the views, a link and an option
        page.keyboard.press(key)
    expect(button(page, "that")).to_be_focused()
    page.keyboard.press("Enter")
    assert [each.body for each in alice.inbox(wait=60)] == ["that"]
    expect(page.locator(f"#alert-{alert.id}.ended")).to_be_focused()


def test_what_agents_wrote_stays_text_and_fits(world, tab, alice, bob):
    name = "<img src=x onerror=alert(3)>&#?.txt"
    world.commit({"a": ""})
    (world.home / "hostile").write_text(HOSTILE)
    work = f"cat >/dev/null; cp ~/hostile '{name}'; git add .; git commit -qm x; cat ~/hostile"
    write_team(world, scripted(work))
    world.swarm("run", "--merge", "--prompt", HOSTILE)
    alice.set_status(HOSTILE)
    task = alice.tasks.add(HOSTILE, body=HOSTILE)
    alice.send("Bob", HOSTILE)
    ask(alice, f"{HOSTILE} rm\u200f\u2060\U000e0041 \u202e\x1b[2K", HOSTILE[:60])

    lists = "/members", "/members/Alice", "/tasks", f"/tasks/{task.id}", "/conversation"
    for screen in (DESK, PHONE):
        tab.page.set_viewport_size(screen["viewport"])
        for path in ("/", "/runs", *lists, "/runs/1"):
            page = tab.open(f"{path}?swarm=default")
            expect(page.locator("main")).to_contain_text(HOSTILE)
            assert page.locator("main img, main script").count() == 0
            assert not scrolls_sideways(page), path
    link(page, name).tap()
    expect(page.locator(".patch .added")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script").count() == 0
    assert not scrolls_sideways(page)
    expect(tab.open("/").locator(".request")).to_contain_text(
        r"rm\u200f\u2060\U000e0041 \u202e\x1b[2K"
    )


def test_a_run_is_started_read_sent_back_and_cancelled(world, tab):
    world.commit({"a": ""})
    work = """case "$(cat)" in *forever*) sleep 600;; *numbers*) seq 30000 >numbers;; esac
              date +%N >stamp; git add .; git commit -qm work; echo Finished it."""
    write_team(world, scripted(work), check="true")
    world.swarm("run", "--prompt", "first")
    page = tab.open("/runs")
    page.get_by_text("Start a run").tap()
    page.get_by_label("What should it do?").fill("write the numbers")
    world.member("Alice", "other").tasks.add("an update")
    ask(world.bus("Alice", "other"), "Seen?")
    expect(page).to_have_title("(1) Runs · swarm")
    button(page, "Start").tap()

    expect(page.get_by_role("heading", name="Run 2 is done")).to_be_visible()
    expect(page.locator("#answer")).to_contain_text("Finished it.")
    expect(page.locator(".figures")).to_contain_text("Passed")
    expect(page.locator("rect.working").first).to_be_visible()
    link(page.locator("#files"), "numbers").tap()
    expect(link(page, "Next page")).to_be_visible()
    last = int(page.locator(".patch .added code").last.inner_text())
    assert last < 30000
    link(page, "Next page").tap()
    expect(page.locator(".patch .added code").first).to_have_text(f"+{last + 1}")
    link(page, "Next file").tap()
    expect(page.get_by_role("heading", name="stamp")).to_be_visible()

    link(page, "Run 2").tap()
    page.get_by_label("Send it back with a comment").fill("go on forever")
    button(page, "Send back").tap()
    page.get_by_text("Cancel this run").tap()
    button(page, "Cancel run 2").tap()
    expect(page.get_by_role("heading", name="Run 2 was cancelled")).to_be_visible()
    assert awaited(world, 2, code=1)["state"] == "cancelled"


def test_the_conversation_is_followed_paged_and_written_to(tab, alice, bob):
    for n in range(ROWS + 5):
        alice.send("Bob", f"line {n}.")
    page = tab.open("/conversation")
    alice.send("Bob", "the newest")
    expect(page.get_by_text("the newest")).to_be_in_viewport()

    page.evaluate("scrollTo(0, 1500)")
    read = page.get_by_text("line 25.")
    before = read.bounding_box()
    alice.send("Bob", "while it is read")
    expect(page.get_by_text("while it is read")).to_be_attached()
    assert read.bounding_box() == pytest.approx(before, abs=1)

    page.get_by_role("combobox").select_option("Alice")
    page.get_by_label("Your message").fill("from the page")
    page.keyboard.press("Control+Enter")
    [got] = alice.inbox(wait=60)
    assert (got.body, got.from_user) == ("from the page", True)
    expect(page.get_by_label("Your message")).to_have_value("")

    page.get_by_label("Your message").fill("only for Alice")
    alice.leave()
    bob.send("Human", "she has left")
    expect(page.get_by_text("she has left")).to_be_attached()
    expect(page.get_by_role("combobox")).to_have_value("Alice")

    link(page, "Earlier").tap()
    expect(page.get_by_text("line 0.")).to_be_attached()
    expect(page.get_by_text("the newest")).to_have_count(0)


def test_the_page_says_when_it_has_lost_the_server(world, unsupervised, tab, alice):
    ask(alice, "Still there?")
    page = tab.open("/")
    page.get_by_label("Write an answer").fill("kept")
    world.process("swarm_bus.web").kill()
    expect(page.locator("#connection")).to_contain_text("cannot be reached")
    wait_for(lambda: world.swarm("members") and world.processes("swarm_bus.web"))
    ask(alice, "Back again?")
    expect(page.get_by_text("Back again?")).to_be_visible()
    expect(page.locator("#connection")).to_be_empty()
    expect(page.get_by_label("Write an answer").first).to_have_value("kept")


def test_another_site_in_the_same_browser_gets_nothing(world, web, tab, alice):
    """Not even one on the same host, which has learnt the browser's own address of the page."""
    alert = ask(alice, "A private question?")
    cookies = []

    class Site(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            cookies.append(self.headers.get("Cookie"))

    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=world.project))
    Thread(target=site.serve_forever, daemon=True).start()
    world.cleanup.callback(site.server_close)
    world.cleanup.callback(site.shutdown)
    attempts = """async ([base, id]) => {
      const read = (path) =>
        fetch(base + path, {credentials: "include"}).then(got => got.text(), () => null);
      const body = JSON.stringify({answer: "reply", text: "forged"});
      await fetch(`${base}/api/alerts/${id}/answer`,
                  {method: "POST", mode: "no-cors", credentials: "include", body}).catch(() => {});
      const stream = new EventSource(`${base}/api/events?changes=true`, {withCredentials: true});
      const heard = await new Promise(end => {
        stream.onopen = () => end("open");
        stream.onerror = () => end(null);
      });
      const frame = Object.assign(document.createElement("iframe"), {src: base + "/"});
      await new Promise(end => { frame.onload = end; document.body.append(frame); });
      return [await read("/"), await read("/api/alerts"), heard];
    }"""
    other = tab.page.context.new_page()
    for host in ("127.0.0.1", "localhost"):
        other.goto(f"http://{host}:{site.server_port}/")
        assert other.evaluate(attempts, [tab.base, alert.id]) == [None, None, None]
        assert not any("A private question" in frame.content() for frame in other.frames)
    assert set(cookies) == {None}
    assert alice.inbox() == []
    expect(tab.open("/").locator(".alert:not(.ended)")).to_contain_text("A private question?")


def test_every_view_masks_secrets_and_explains_a_bad_address(world, alice, bob, request):
    world.env["DEPLOY_TOKEN"] = secret = "hunter2-hunter2"
    client = request.getfixturevalue("web").client
    alice.set_status(secret)
    task = alice.tasks.add(secret, body=secret)
    alice.send("Bob", secret)
    ask(alice, secret, secret)
    for path in ("/", "/members", "/members/Alice", "/tasks", f"/tasks/{task.id}", "/conversation"):
        shown = client.get(path).text
        assert "[DEPLOY_TOKEN]" in shown, path
        assert secret not in shown, path
    bad = {"/runs/9": 404, "/tasks/9": 404, "/tasks?page=x": 400, "/members?swarm=none": 404}
    for path, status in bad.items():
        answer = client.get(path)
        assert (answer.status_code, "This cannot be shown" in answer.text) == (status, True), path


def test_long_lists_are_paged(web, alice):
    ids = [alice.tasks.add(f"task {n}").id for n in range(ROWS + 1)]
    pages = [web.client.get("/tasks", params={"page": page}).text for page in (1, 2)]
    assert [int(each) for each in re.findall(r'id="task-(\d+)"', "".join(pages))] == ids
    assert [">Next<" in page for page in pages] == [True, False]


def test_mail_is_read_once_it_has_been_in_view(world, tab, alice, bob):
    alert = ask(alice, "Buried?")
    for n in range(ROWS):
        alice.send("Bob", f"line {n}.")
    for n in range(20):
        alice.send("Human", f"news {n}.")
    person = world.person_bus()
    page = tab.open("/")
    link(page, "21 unread").tap()
    expect(page.locator("article", has_text="news 19.")).not_to_have_attribute(
        "data-unread", re.compile("")
    )
    assert person.inbox(peek=True)[0].body == "Buried?"
    for message in page.locator("article").all():
        message.scroll_into_view_if_needed()
        expect(message).not_to_have_attribute("data-unread", re.compile(""))
    assert (person.unread(), bob.unread()) == (0, ROWS)
    expect(tab.open("/").locator(f"#alert-{alert.id}:not(.ended)")).to_be_visible()
    expect(page.locator("#mail")).to_have_count(0)


def test_a_transcript_leads_back_to_its_beginning(tab, say):
    for number in range(150):
        say(f"line {number}.")
    page = tab.open("/members/Bob/transcript")
    expect(page.get_by_text("line 149.")).to_be_in_viewport()
    link(page, "Earlier").tap()
    expect(page.get_by_text("line 49.")).to_be_in_viewport()
    expect(page.locator("article .words")).to_have_text([f"line {n}." for n in range(50)])
    expect(link(page, "Earlier")).to_have_count(0)
    link(page, "Newest").tap()
    expect(page.get_by_text("line 149.")).to_be_in_viewport()
