"""Text to words, and words to stems. Documents, queries and the vocabulary all pass through here."""

import re
import sys
import unicodedata
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

# Scripts that put no space between words, or join particles to them: Thai, kana, Han, Hangul.
_UNSPACED = "\u0e00-\u0e7f\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")
_ASCII_WORDS = bytes(code if chr(code).isalnum() else 32 for code in range(256)).lower()  # The rest are spaces.
_RUN = f"[{_UNSPACED}]+"  # It is slow to compile, and most text is ASCII.
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z]{2}.)|(?<=[A-Z]{3})(?=[a-z]{2}))")  # The capital that starts a word.
_APOSTROPHE = re.compile("['\u2019](?:s|t|re|ve|ll|d|m)\\b")

# The stemmer would confuse these with `set`, `modify`, `normal`, `locate` and `import`.
_OWN_STEMS = {
    "settings": "settings",
    "modifier": "modifier",
    "modifiers": "modifier",
    "normalize": "normalize",
    "normalized": "normalize",
    "locator": "locator",
    "locators": "locator",
    "location": "location",
    "locations": "location",
    "important": "important",
}


def words(text: str) -> list[str]:
    """Split text into words without case or accents. A script without spaces gives its overlapping pairs."""
    if text.isascii():  # Several times faster than `_WORD`.
        text = _APOSTROPHE.sub("", text.lower()) if "'" in text else text
        return text.encode().translate(_ASCII_WORDS).decode().split()
    text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_APOSTROPHE.sub("", re.sub(_RUN, _pairs, text).casefold()))


def unhumped(text: str) -> str:
    """Part the words of names such as `polyCube` and `RGBCurves`."""
    return text if text.islower() else _HUMP.sub(lambda capital: " " + capital[0], text)


def characters(text: str) -> list[str]:
    """The characters of scripts without spaces, where one alone can be a word."""
    return [] if text.isascii() else list("".join(re.findall(_RUN, text)))


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    # A stemmer must not be shared between threads, and is cheap to make.
    return sys.intern(_OWN_STEMS.get(word) or Stemmer.Stemmer("english", 0).stemWord(word))


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return f" {' '.join(run[start : start + 2] for start in range(max(1, len(run) - 1)))} "
