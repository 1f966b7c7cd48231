"""What a real browser gives to a page on another local port."""

import pytest
from playwright.sync_api import expect
from pytest_httpserver import HTTPServer

from tests.support.browser import chromium

TRY = """([url, base]) => Promise.allSettled([url, base].flatMap(at => [
    fetch(at + "/api/members", {credentials: "include"}),
    fetch(at + "/api/messages", {
        method: "POST", mode: "no-cors", credentials: "include", body: '{"body": "hi"}'
    }).then(() => Promise.reject()),
])).then(all => all.map(each => each.status))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def test_it_gets_no_cookie_and_no_data_and_sends_nothing(world, browser, web, alice):
    other = world.cleanup.enter_context(HTTPServer("127.0.0.1", threaded=True))
    page = world.cleanup.enter_context(browser.new_context()).new_page()
    base = web.pair(page)
    page.goto(f"{web.url}/api/members")  # the plain address leads a paired browser to its own
    expect(page.locator("body")).to_contain_text("Alice")
    assert page.url == f"{base}/api/members"

    other.expect_request("/").respond_with_data("<p>Other", content_type="text/html")
    page.goto(f"http://127.0.0.1:{other.port}/")
    assert page.evaluate(TRY, [web.url, base]) == ["rejected"] * 4
    assert page.evaluate("[document.cookie, document.referrer, localStorage.length]") == ["", "", 0]
    assert {request.headers.get("Cookie") for request, _ in other.log} == {None}
    assert alice.inbox() == []
