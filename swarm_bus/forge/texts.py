"""Text that comes from a forge, made fit for a model, and the text that swarm writes there."""

import re
import unicodedata
from collections.abc import Sequence
from html.parser import HTMLParser

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from swarm_bus.forge.claim_table import Claim
from swarm_bus.model import Run, RunState
from swarm_bus.runs import texts
from swarm_bus.util.text import one_line, unforged

ISSUE_MARK = "<!-- swarm: issue"
"""It begins each comment that swarm leaves on an issue."""
UNCHECKED = "It is unchecked, as the team has no check. So this is a draft."

_FACTS = "<!-- swarm: rewritten after each push, from here to the cost -->"
_SIGNATURE = r"Made by swarm\. [^\r\n]*"
_TITLE = 100  # characters
_ANSWER = 10_000
_MOST_COMMITS = 20
_JOINER = "\u2060"
_UNSEEN = {"Cc", "Cf", "Co", "Cs"}
# Letters and marks that show as nothing: fillers, and selectors, in which bytes can be spelt.
_BLANK = (
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\ufff0-\ufff8\U000e0000-\U000e0fff]"
)
# HTML's elements whose content a forge drops, or a browser may not show. A name that is no
# element, as in `List<T>`, hides nothing.
_UNSHOWN = (
    "applet|audio|button|canvas|datalist|dialog|frame|frameset|head|iframe|math|meter|noembed"
    "|noframes|noscript|nostyle|object|optgroup|option|plaintext|progress|rp|script|select|style"
    "|svg|template|textarea|title|video|xmp"
)
_DRAWN = r"(?i)language-(math|mermaid|geojson|topojson|stl)\b"
_FORMULA = r"(?s)\$\$.*?(?:\$\$|\Z)|\$(?:(?!\n\n).)*\$(?!\d)"
_DOLLAR_IN_CODE = "\ue000"
_CLOSES = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing))\b[\W_]{1,10}?"
_REFERENCE = r"(?:(?:[\w.-]{1,100}/[\w.-]{1,100})?[#!]|GH-|https?://\S+/(?:issues|pulls?)/)\d+"
# Where a mention, a reference, a tag, an entity, a picture or a link's definition would begin.
_LIVE = r"@(?=\S)|#(?=\d)|<(?=[a-zA-Z/!?])|&(?=#|\w+;)|!(?=[\[\d])|\](?=:)"


# From the forge


def visible(text: str, *, is_markdown: bool = True) -> str:
    """What a person sees of a text on the forge's page, and the addresses of its links.

    Comments, alt text, titles, attributes and invisible characters are left out, and so is what
    may not show: footnotes, formulas, diagrams and embedded content. Code stays whole.
    """
    text = _without_invisible(text)
    if not is_markdown:
        return text
    markdown = MarkdownIt("commonmark").enable("table")
    markdown.block.ruler.before("table", "footnote", _skip_footnote, {"alt": ["paragraph"]})
    html = markdown.render(text)
    page = _Page()
    # The parser is not closed, since it would then give up an unfinished tag as text.
    page.feed(re.sub(r"(?s)<!--.*?(-->|\Z)", "", html) + "\n")
    # In a formula, only a command or a comment can hide anything.
    text = re.sub(_FORMULA, lambda it: "(a formula)" if {*"\\%"} & {*it[0]} else it[0], page.text)
    return _without_invisible(text.replace(_DOLLAR_IN_CODE, "$")).strip("\n").rstrip()


def quoted(text: str, *, is_markdown: bool = True) -> str:
    """The visible text, of which no line can pass for the user's words or for swarm's."""
    return _barred(visible(text, is_markdown=is_markdown))


def material(title: str, text: str) -> str:
    """An issue's visible title and text, for the member that gets the job."""
    return f"{texts.ISSUE_WARNING}\n\n{_barred(f'Title: {title}')}\n>\n{_barred(text)}"


def _barred(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in unforged(text).splitlines())


def _without_invisible(text: str) -> str:
    text = re.sub(_BLANK, "", text)
    return "".join(c for c in text if c in "\n\t" or unicodedata.category(c) not in _UNSEEN)


def _skip_footnote(state: StateBlock, first: int, end: int, only_asking: bool) -> bool:
    """A rule for the parser. A footnote goes on until a paragraph that is not indented."""
    line = state.src[state.bMarks[first] + state.tShift[first] : state.eMarks[first]]
    if state.is_code_block(first) or not re.match(r"\[\^.*\]:", line):
        return False
    if not only_asking:
        later = (n for n in range(first + 1, end) if state.isEmpty(n - 1) and not state.isEmpty(n))
        state.line = next((n for n in later if state.sCount[n] <= state.blkIndent), end)
    return True


class _Page(HTMLParser):
    """Gathers a page's text, with enough of Markdown's marks to keep its shape."""

    def __init__(self) -> None:
        super().__init__()
        self.text = ""
        self._hidden: list[str] = []
        self._link = ""
        self._link_at = 0
        self._in_block = False
        self._in_code = False

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        """In HTML, the slash closes nothing."""
        self.handle_starttag(tag, attrs)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        style = (given.get("style") or "").replace(" ", "").lower()
        hides = "hidden" in given or "display:none" in style or "visibility:hidden" in style
        hides = hides or bool(
            re.fullmatch(_UNSHOWN, tag) or re.search(_DRAWN, given.get("class") or "")
        )
        if (hides and tag not in ("img", "br", "hr", "input")) or tag in self._hidden:
            self._hidden.append(tag)
        elif tag == "a":
            self._link, self._link_at = given.get("href") or "", len(self.text)
        elif tag == "pre":
            self._in_block = True
        elif tag == "code":
            self._in_code = True
        marks = {"li": "- ", "img": "(a picture)", "br": "\n", "pre": "```\n"}
        self._add("`" if tag == "code" and not self._in_block else marks.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        if tag in self._hidden:
            self._hidden.remove(tag)
        elif tag == "a":
            words = self.text[self._link_at :].strip()
            if words and words != self._link and re.fullmatch(r"https?://\S+", self._link):
                self._add(f" ({self._link})")
        elif tag == "pre":
            self._in_block = self._in_code = False
            self._add("```\n")
        elif tag == "code" and not self._in_block:
            self._in_code = False
            self._add("`")
        elif re.fullmatch(r"p|[ou]l|h\d|table|div|summary", tag):
            self._add("\n")

    def handle_data(self, data: str) -> None:
        if self._in_block or data.strip() or not self.text.endswith(("\n\n", "- ")):
            is_code = self._in_block or self._in_code
            self._add(data.replace("$", _DOLLAR_IN_CODE) if is_code else data)

    def _add(self, text: str) -> None:
        if not self._hidden:
            self.text += text


# For the forge


def harmless(text: str) -> str:
    """An agent's words, which read the same but mention nobody, close nothing and hide nothing.

    That holds in code too, and in the message of a squashed commit.
    """
    text = re.sub(f"(?i)({_CLOSES})(?={_REFERENCE})", r"\1issue ", _without_invisible(text))
    return re.sub(_LIVE, rf"\g<0>{_JOINER}", text)


def other_issues_closed(claim: Claim, messages: str, job: str) -> list[str]:
    """Those that these commits' messages would close, and that the person has not named."""
    found = re.findall(f"(?i){_CLOSES}({_REFERENCE})", messages)
    named = {f"#{claim.issue}", claim.issue_url, *re.findall(_REFERENCE, job)}
    return [each for each in dict.fromkeys(found) if each not in named]


def title(claim: Claim, job: str, subjects: Sequence[str]) -> str:
    """The issue's, or else the only commit's, or else the first sentence of the job."""
    sentence = re.split(r"(?<=[.!?])\s|\n", job.strip())[0].rstrip(".")
    line = one_line(claim.title or (subjects[0] if len(subjects) == 1 else sentence) or subjects[0])
    if len(line) > _TITLE:
        line = f"{line[:_TITLE].rsplit(' ', 1)[0]}…"
    # A title is not Markdown, but a reference or a mention in it is live.
    return re.sub(rf"(?<![@#]){_JOINER}", "", harmless(line))


def description(claim: Claim, run: Run, subjects: Sequence[str], closed: Sequence[str]) -> str:
    """For a reviewer. `closed` are the other issues that its commits would close."""
    blocks = [f"Closes #{claim.issue}" if claim.issue else "", "## What changed and why"]
    if not claim.issue and run.prompt:
        blocks += ["The request:", _words(run.prompt), "The team's answer:" if run.result else ""]
    listed = [f"- {harmless(one_line(each)[:_TITLE])}" for each in subjects[:_MOST_COMMITS]]
    rest = [f"- And {len(subjects) - _MOST_COMMITS} more"] if subjects[_MOST_COMMITS:] else []
    size = f" ({texts.size(run.change)})" if run.change else ""
    blocks += [_words(run.result or ""), _FACTS, f"The commits{size}:", "\n".join([*listed, *rest])]
    blocks += [harmless(texts.who_did_what(each)) for each in run.fallbacks]
    blocks.append("## How it was checked")
    if run.checked:
        check = "\n".join(f"    {line}" for line in (run.check or "").splitlines())
        blocks += [f"The team's check passed on {run.commit}:", harmless(check)]
    else:
        blocks.append(UNCHECKED)
    blocks += [would_close(closed), "---", _signature(run)]
    return "\n\n".join(filter(None, blocks))


def with_facts_of(new: str, old: str) -> str:
    """An old description with a new one's commits, check and cost. Its other words stay."""
    facts = re.search(rf"(?s){_FACTS}.*\n{_SIGNATURE}", old)
    return old.replace(facts[0], new[new.index(_FACTS) :]) if facts else old


def with_cost_of(run: Run, old: str) -> str:
    return re.sub(f"(?m)^{_SIGNATURE}", lambda _: _signature(run), old)


def _signature(run: Run) -> str:
    return f"Made by swarm. {texts.cost_of(run.usage)}"


def would_close(closed: Sequence[str]) -> str:
    if not closed:
        return ""
    return (
        "A commit's message says that merging it is to close other issues too: "
        f"{harmless(', '.join(closed[:_MOST_COMMITS]))}. So this is a draft until you agree."
    )


def is_for_issue(description: str, number: int) -> bool:
    return description.splitlines()[:1] == [f"Closes #{number}"]


def mark_of_pull(number: int) -> str:
    return f"{ISSUE_MARK}, pull request {number} -->"


def pull_marked_in(body: str) -> int | None:
    found = re.match(rf"{ISSUE_MARK}, pull request (\d+) -->", body)
    return int(found[1]) if found else None


def mark_of_end(ended_at: float) -> str:
    return f"{ISSUE_MARK}, ended at {ended_at:.3f} -->"


def why_no_pull(run: Run, refusal: str | None = None) -> str:
    if refusal:
        blocks = ["swarm has done the work, but could not deliver it.", _words(refusal)]
    elif run.state is RunState.DONE:
        blocks = ["swarm has changed nothing for this issue."]
    else:
        blocks = ["swarm could not resolve this issue.", _words(run.error or "")]
    if run.result and not refusal:
        blocks += ["The team's last answer:", _words(run.result)]
    return "\n\n".join(filter(None, [*blocks, texts.cost_of(run.usage)]))


def _words(text: str) -> str:
    """Someone's words as a quotation, which ends whatever markup they leave open."""
    text = text.strip()
    kept = f"{text[:_ANSWER]}…" if len(text) > _ANSWER else text
    return "\n".join(f"> {line}".rstrip() for line in harmless(kept).splitlines())
