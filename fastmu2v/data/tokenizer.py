"""Tokenize free text, URLs and user agents."""

import html
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

import regex

# Scripts that put no spaces between words.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN_RUNS = regex.compile(
    rf"(?V1)([[{_UNSPACED_SCRIPTS}]&&[\p{{L}}\p{{M}}]]+)"
    rf"|([[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]+)"
)
_GRAPHEME = regex.compile(r"\X")  # a character with its accents and vowel signs
_URL_BOILERPLATE = regex.compile(r"^\w+://(www\.)?|\.(html?|php|aspx?)\b")
_HTML_TAG = regex.compile(r"</?[a-z][a-z0-9]*(\s[^<>]{0,1000})?/?>")
_MAX_USER_AGENT_LENGTH = 1_000


def tokenize_text(text: str, min_length: int = 1, letters_only: bool = False) -> Iterator[str]:
    """Yield the words of `text`, or character bigrams in scripts that have no spaces."""
    for unspaced_run, word in _TOKEN_RUNS.findall(text):
        if unspaced_run:
            graphemes = _GRAPHEME.findall(unspaced_run)
            for start in range(max(len(graphemes) - 1, 1)):
                yield "".join(graphemes[start : start + 2])
        elif len(word) >= min_length and not (letters_only and any(map(str.isdigit, word))):
            yield word


def strip_html(text: str) -> str:
    """Remove the HTML tags and decode the entities that web exports contain."""
    return html.unescape(_HTML_TAG.sub(" ", text))


def extract_url_text(url: str) -> str:
    """Decode `url`, and remove its scheme and its file extension."""
    return _URL_BOILERPLATE.sub(" ", unquote(url))


@lru_cache(maxsize=4096)
def parse_user_agent(user_agent: str) -> dict[str, str]:
    """Return the operating system and the browser, each only if it is recognized."""
    import ua_parser

    user_agent = user_agent[:_MAX_USER_AGENT_LENGTH]
    parts = {
        "os": ua_parser.parse_os(user_agent),
        "browser": ua_parser.parse_user_agent(user_agent),
    }
    return {field: part.family for field, part in parts.items() if part}
