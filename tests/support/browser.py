"""Debian's Chromium, driven by Playwright. It can reach nothing but this machine's loopback."""

import tempfile
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import need
from tests.support.world import OUTER_ENV

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
DESK = {"viewport": {"width": 1280, "height": 800}}
PATIENCE = 60_000
_NO_REQUESTS_OF_ITS_OWN = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    """Enter this outside any world, whose end would kill the processes that have its variables."""
    program = need("chromium", OUTER_ENV["PATH"])
    expect.set_options(timeout=PATIENCE)
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program,
            args=_NO_REQUESTS_OF_ITS_OWN,
            env={"HOME": home, "PATH": "/usr/bin:/bin"},
            timeout=2 * PATIENCE,
        )
        yield browser
        browser.close()


def scrolls_sideways(page):
    page.wait_for_load_state()  # of the stylesheet too
    widest = page.evaluate("document.documentElement.scrollWidth")
    return widest > page.viewport_size["width"]
