"""A picture of a pane, as terminals take it and hosts read it."""

import re
from typing import NamedTuple

# Patterns stay uncompiled: most commands import this module and never read a screen.
_ESCAPE = r"\x1b(?:\[([0-?]*)[ -/]*([@-~])|[\]P_].*?(?:\x07|\x1b\\)|[ -/]*[0-~])"


class Screen(NamedTuple):
    text: str
    styled: bool = False
    """The text keeps its colour codes, so a placeholder can be told from a draft."""
    title: str = ""
    hold: str | None = None
    """Why the terminal itself wants nothing typed now."""
    box_empty: bool | None = None
    """The terminal's own opinion of the input box, where it has one."""
    dialog: bool = False
    cut_off: bool = False
    """The terminal could not be reached, and `hold` says why."""


class Row(NamedTuple):
    text: str
    solid: str
    """The text with whatever is dim blanked out."""
    shaded: bool = False
    """Its first column has a background colour."""


def rows(screen: Screen) -> list[Row]:
    """The screen's rows without their escape codes. Styles carry on from row to row."""
    text = []
    solid = []
    shade = []
    dim = shaded = False
    # Text comes at every third place. Between stand each escape's parameters and its last letter.
    pieces = re.split(_ESCAPE, screen.text.replace("\r", ""), flags=re.DOTALL)
    for index in range(0, len(pieces), 3):
        if index and pieces[index - 1] == "m":
            dim = _dim_after(pieces[index - 2], dim)
            shaded = _shaded_after(pieces[index - 2], shaded)
        text.append(pieces[index])
        # A terminal may leave out the spaces of a blank row, and keep only their style.
        shade.append(re.sub(r"[^\n]+|(?=\n)", "#" if shaded else " ", pieces[index]))
        solid.append(re.sub(r"[^\n]", " ", pieces[index]) if dim else pieces[index])
    layers = ("".join(layer).split("\n") for layer in (text, solid, shade))
    found = [
        Row(whole.rstrip(" "), undimmed.rstrip(" "), background.startswith("#"))
        for whole, undimmed, background in zip(*layers, strict=True)
    ]
    while found and not found[-1].text:
        found.pop()
    return found


def _dim_after(parameters: str, dim: bool) -> bool:
    """Whether text is dim once a style code with these parameters has been applied."""
    for code in _codes(parameters):
        if code in ("", "0", "2", "22"):
            dim = code == "2"
    return dim


def _shaded_after(parameters: str, shaded: bool) -> bool:
    """The same, for whether text has a background colour."""
    for code in _codes(parameters):
        if re.fullmatch(r"0?|4\d|10[0-7]", code):
            shaded = code not in ("", "0", "49")
    return shaded


def _codes(parameters: str) -> list[str]:
    """A style's codes, without the numbers of a colour: the 2 in 38;5;2 is not the code for dim."""
    plain = re.sub(r"(?<![^;])([345]8);(5;\d+|2;\d+;\d+;\d+)", r"\1", parameters)
    return [code.partition(":")[0] for code in plain.split(";")]
