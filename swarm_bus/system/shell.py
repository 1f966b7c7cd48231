"""Finding the programs that a shell command line would run, without running it.

This reads what people and models write. It is no parser for one who wants to hide a command.
"""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import groupby, pairwise

from swarm_bus.system.processes import SHELLS

_RUN_CODE = {*SHELLS, "$SHELL", "flock", "script", "su"}
"""Programs whose `-c`, or whose input, is shell code."""
_PUNCTUATION = "();<>|&`\n"

_HERE_DOCUMENT = r"""(?msx)
    (?<!<) <<-? [ \t]* (?P<quote>['"\\]?) (?P<end>\w+) ['"]?
    (?P<rest_of_line>[^\n]*) \n
    (?P<body>.*?)
    ^ \t* (?P=end) $
"""
_QUOTE_OR_COMMENT = r"""(?sx)
    \\.
    | '[^']*'
    | " (?P<expanded>(?:\\.|[^"\\])*) "
    | (?<![^\s;|&(]) (?P<comment>\#[^\n]*)
"""
_SUBSTITUTION = r"""(?sx)
    \\.
    | ` (?P<in_backticks>[^`]*) `
    | \$\( (?P<in_brackets>(?:\([^()]*\)|[^)])*)
"""


def commands(line: str) -> Iterator[list[str]]:
    """The words of each simple command in a line, and in its `sh -c`, `eval` and `$(…)` too."""
    line, nested = _without_here_documents(line.replace("\\\n", ""))
    for piece in re.finditer(_QUOTE_OR_COMMENT, line):
        nested += _substitutions(piece["expanded"] or "")
    line = re.sub(_QUOTE_OR_COMMENT, lambda piece: "" if piece["comment"] else piece[0], line)
    for words in _simple_commands(line):
        yield words
        nested += code_among(words)
    for code in nested:
        yield from commands(code)


def _without_here_documents(line: str) -> tuple[str, list[str]]:
    """The line without its here-documents, and the code that those hold."""
    code = []
    for document in re.finditer(_HERE_DOCUMENT, line):
        start_of_line = line[: document.start()].rpartition("\n")[2]
        readers = re.split(r"[\s;|&(]+", f"{start_of_line} {document['rest_of_line']}")
        if any(map(_runs_code, readers)):
            code.append(document["body"])
        elif not document["quote"]:
            code += _substitutions(document["body"])
    return re.sub(_HERE_DOCUMENT, r"\g<rest_of_line>", line), code


def _substitutions(text: str) -> list[str]:
    """The code in the `$(…)` and backticks of a text that the shell expands."""
    pieces = re.finditer(_SUBSTITUTION, text)
    return [piece[piece.lastgroup] for piece in pieces if piece.lastgroup]


def _simple_commands(line: str) -> Iterator[list[str]]:
    """The runs of words between a line's punctuation."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=_PUNCTUATION)
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:  # a quote is left open
        tokens = re.findall(rf"[{_PUNCTUATION}]|[^\s{_PUNCTUATION}]+", line)
    for is_word, words in groupby(tokens, lambda token: bool(token.strip(_PUNCTUATION))):
        if is_word:
            yield list(words)


def code_among(words: list[str]) -> Iterator[str]:
    """The arguments of a simple command that a shell will read as code."""
    is_after_shell = False
    for before, word in pairwise(words):
        is_after_shell = is_after_shell or _runs_code(before)
        if before == "eval" or (is_after_shell and re.fullmatch(r"-\w*c", before)):
            yield word


def _runs_code(word: str) -> bool:
    return os.path.basename(word) in _RUN_CODE
