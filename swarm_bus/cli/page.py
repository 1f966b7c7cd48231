"""A page as plain text, for a terminal."""

from swarm_bus.cli.output import table
from swarm_bus.core.text import one_line
from swarm_bus.runs.page import Page, lines_of


def as_text(page: Page) -> str:
    """The page, with a bar before each line of someone's words."""
    lines = [one_line(page.title), one_line(page.summary)]
    for section in page.sections:
        lines += ["", one_line(section.title.upper())]
        lines += [f"  | {line}" for line in lines_of(section.text)]
        for item in section.items:
            lines.append(f"  {one_line(item.line)}")
            lines += [f"      | {line}" for line in lines_of(item.quote)]
            lines += [f"      {one_line(line)}" for line in item.below]
        lines += [f"  {row}" for row in lines_of(table(section.rows))]
        if section.footer:
            lines.append(f"  {one_line(section.footer)}")
    return "\n".join(lines)
