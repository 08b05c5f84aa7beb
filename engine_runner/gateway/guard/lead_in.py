"""What the text before a call's markup says of it: that it is to be run, that it is only shown, or neither.

Markdown is a fact, and a CommonMark parser reads it. Words are not: "I am not running this:" and "Let me run
this:" are followed by the very same markup. So the words count only where they are plain, and the caller
decides what to do where they are not. They are read in English, and a few in Chinese.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.token import Token

_PROBE = "probe"
"""A line that stands for the markup, to see in which block the parser puts it."""
_NEAR_CHARACTERS = 600
"""How far back a refusal or an example still bears on the markup."""

_FENCE = re.compile(r"```|~~~")
_OPEN_QUOTE = re.compile(r"(?:\A|\n)[ >]*>\Z")
_HTML_CONTAINERS = ("pre", "code", "details", "blockquote")
_CLAUSE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?=.)|\n|,\s+so\s")

_REFUSES = re.compile(
    r"""\b(?:I|we)(?:'m|'ll|\ am|\ are|\ will|\ do|\ did|\ have|\ shall|\ must|\ should|\ would)?
        \ ?(?:not|never|won't|don't|didn't|haven't|refuse\ to|decline\ to)\ (?:going\ to\ |be\ )?
        (?:actually\ )?(?:run|execut|call|send|sent|invok|follow|mak)\w*
        (?:\ (?:it|this|that|these|the\ following)(?:\ (?:call|command|one)s?)?)?\W*$
      | (?:^|\()(?:please\ )?(?:do\ not|don't|never|not)\ (?:run|execute)d?(?:\ (?:it|this|that))?\W*$
      | \b(?:for\ example|for\ instance|e\.g\.|looks?\ like\ this|which\ I\ ignored)\W*$
      | ^either\ of\ these\b.*:$
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Words that leave no doubt, when they are the last before the markup."""
_SHOWS = re.compile(
    r"""\b(?:I|we)\b[\w' ]{0,12}(?:\bnot|\bnever|n't|\brefuse|\bdecline)\b[\w ]{0,16}
            \b(?:run|execut|call|send|invok|follow|do\ (?:it|this|that))
      | \b(?:do\ not|don't|never|not|without)\ (?:actually\ )?(?:run(?:ning)?\ (?:it|this|that)|execut)
      | \b(?:for\ example|for\ instance|for\ reference|example\ call|hypothetical|verbatim|I\ ignored)
      | \b(?:either\ of|one\ of\ these|two\ options|two\ ways|alternatives|if\ you|once\ you|unless\ you)\b
      | \b(?:me|I'll|will|to)\ (?:now\ |just\ )?
            (?:explain|describe|demonstrate|illustrate|quote|(?:paste|repeat)\ (?:it|the\ call)
              |give\ you|leave\ it|write\ out
              |show\ (?:you\ )?(?:it|this|how|what|an?|the\ (?:call|format|syntax)))\b
      | 例如 | 示例[:\uff1a] | 不会(?:运行|执行) | 不要(?:运行|执行)
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""Words that speak of showing a call, or of not making it."""
_HEDGES = re.compile(
    r"\b(?:would|could|might|if you|you can|next time|example|says|reads|injected|tool[ -]call)\b|\bthis:",
    re.IGNORECASE,
)
"""Words that offer or report a call, unless their clause also promises to act."""
_PROMISES = re.compile(
    r"""\b(?:let\ me(?!\ know)|let's|I'll|I\ will|I\ need\ to|I(?:'m|\ am)\ going\ to)\b(?!\ not|\ never)
      | 让我 | 我来 | 我将 | 我先
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NAMES_A_STEP = re.compile(
    r"(?:now|next|(?:writ|read|creat|check|edit|updat|fix|runn|search|add)ing)\b\S*(?: \S+){0,7}$",
    re.IGNORECASE,
)
"""A short clause such as "Now the tests:" or "Writing the file", with no subject."""
_PRESENTS = re.compile(
    r"\b(?:the|this|that|these|here|is|are|it|like|contains|usage|format)\b.*:\W*$",
    re.IGNORECASE,
)
"""An English clause whose colon presents what follows, such as "The page has:", as text."""


class LeadIn(Enum):
    ANNOUNCES = auto()
    """There are no words, or the last ones say that the model acts now."""
    QUOTES = auto()
    """The markup is inside something, or is refused, offered or given as an example."""
    UNCLEAR = auto()


def read_lead_in(text: str) -> LeadIn:
    """What `text` makes of markup that follows it at once. It parses Markdown, so it may take a while."""
    if text and not text.endswith("\n"):
        return LeadIn.QUOTES
    if not text.strip():
        return LeadIn.ANNOUNCES
    if _is_in_container(text):
        return LeadIn.QUOTES
    return _read_words(text)


def surely_quotes(text: str) -> bool:
    """Whether a call that the engine made after `text` was only quoted. The engine has trimmed the text."""
    text = text.rstrip()
    if _OPEN_QUOTE.search(text[-_NEAR_CHARACTERS:]) or _REFUSES.search(_last_clause(text)):
        return True
    return bool(_FENCE.search(text)) and _ends_in_fence(text)


def _read_words(text: str) -> LeadIn:
    clause = _last_clause(text)
    if _SHOWS.search(clause) or _REFUSES.search(clause) or clause.endswith(("?", "？")):
        return LeadIn.QUOTES
    if _PROMISES.search(clause):
        return LeadIn.ANNOUNCES
    if _HEDGES.search(clause) or _SHOWS.search(_near_words(text)):
        return LeadIn.QUOTES
    if _NAMES_A_STEP.match(clause):
        return LeadIn.ANNOUNCES
    return LeadIn.QUOTES if _PRESENTS.search(clause) else LeadIn.UNCLEAR


def _near_words(text: str) -> str:
    """The end of the text, without emphasis and with plain apostrophes."""
    return text.rstrip()[-_NEAR_CHARACTERS:].replace("’", "'").replace("*", "")


def _last_clause(text: str) -> str:
    return _CLAUSE_END.split(_near_words(text))[-1].strip()


def _blocks(text: str) -> Sequence["Token"]:
    from markdown_it import MarkdownIt  # only now, since few replies need it

    return MarkdownIt("commonmark").disable("inline").parse(text)


def _ends_in_fence(text: str) -> bool:
    """Whether the text's last block is a code fence that has no closing line, at any depth."""
    blocks = [block for block in _blocks(text + "\n") if block.map]
    if not blocks or blocks[-1].type != "fence":
        return False
    first_line, end_line = blocks[-1].map or (0, 0)
    return end_line - first_line == 1 + blocks[-1].content.count("\n")


def _is_in_container(text: str) -> bool:
    """Whether the line after `text` is in code, a quote, a list or HTML."""
    blocks = _blocks(text + _PROBE)
    if not blocks or blocks[-1].type != "paragraph_close" or not blocks[-2].content.endswith(_PROBE):
        return True
    has_open_span = blocks[-2].content.count("`") % 2 == 1
    html = "".join(block.content for block in blocks if block.type == "html_block").lower()
    has_open_html = any(html.count(f"<{tag}") > html.count(f"</{tag}") for tag in _HTML_CONTAINERS)
    return has_open_span or has_open_html or any(map(_is_left_open, blocks))


def _is_left_open(block: "Token") -> bool:
    """Whether a fence holds the start of another. Models nest them, and then the outer one is still open."""
    return block.type == "fence" and bool(re.search(rf"^{block.markup}\w", block.content, re.MULTILINE))
