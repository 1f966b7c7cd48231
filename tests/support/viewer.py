"""The dashboard, run in this process for a person who is outside every agent."""

import asyncio
import html
import re
import time

from textual.events import Paste

from swarm_bus.dashboard.app import Dashboard


class Viewer:
    def __init__(self, pilot):
        self.press, self._pilot = pilot.press, pilot

    def paste(self, text):
        self._pilot.app.post_message(Paste(text))

    def text(self):
        drawn = re.findall(r"<text[^>]*>([^<]*)</text>", self._pilot.app.export_screenshot())
        return html.unescape("".join(drawn)).replace("\xa0", " ")

    async def sees(self, *present, absent=()):
        deadline = time.monotonic() + 30
        while not (
            all(t in self.text() for t in present) and not any(t in self.text() for t in absent)
        ):
            assert time.monotonic() < deadline, self.text()
            await self._pilot.pause(0.05)


def watch(world, script, size=(80, 24), acting=None):
    async def run():
        async with Dashboard("default", acting, world.orphan()).run_test(size=size) as pilot:
            await script(Viewer(pilot))

    asyncio.run(run())
