"""The examples in the manual and the skills."""

import re

from tests.support import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def examples(skill):
    return "".join(blocks(f"skills/{skill}/SKILL.md", "sh")).splitlines()
