"""The words of each language, read from `lexicons/`, and the word classes that many modules use.

A key is `section.entry`. Unless a language is named, the result covers all of them.
"""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from etude.text.tokens import fold, has_han, name_words, words

LANGUAGES = ("en", "zh")

_LINE_BREAK = re.compile(r"(?:^|\n) {4}")
_REFERENCE = re.compile(r"\{([a-z_]+\.[a-z_]+)\}")


@cache
def _load(language: str) -> dict[str, Any]:
    path = files("etude.text") / "lexicons" / f"{language}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _entries(key: str, language: str | None = None) -> dict[str, Any]:
    """Return the entry in each language that has it. A key with no dot names a whole section."""
    section, _, name = key.partition(".")
    found = {}
    for code in [language] if language else LANGUAGES:
        entries = _load(code).get(section, {})
        if entry := entries.get(name) if name else entries:
            found[code] = entry
    if not found:  # An empty pattern would match everything.
        raise KeyError(
            f"No lexicon in etude/text/lexicons has {key!r} for {language or LANGUAGES}."
        )
    return found


def text(key: str, language: str | None = None) -> str:
    """Return an entry's words in order, with white space between them."""
    return " ".join(_entries(key, language).values())


def word_set(key: str) -> frozenset[str]:
    return frozenset(text(key).split())


def pattern(key: str, language: str | None = None) -> str:
    """Return a regular expression with each language as an alternative, and no group around it."""
    return "|".join(_expand(entry, code) for code, entry in _entries(key, language).items())


def _expand(entry: str, language: str) -> str:
    return _REFERENCE.sub(lambda found: pattern(found[1], language), _LINE_BREAK.sub("", entry))


@cache
def regex(key: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile(pattern(key), flags)


def regexes(key: str) -> list[re.Pattern[str]]:
    """Return an entry that lists regular expressions, in its order."""
    listed = _entries(key).items()
    return [re.compile(_expand(item, code)) for code, items in listed for item in items]


def table(key: str) -> dict[str, Any]:
    """Return the languages' tables, merged."""
    return {name: value for entry in _entries(key).values() for name, value in entry.items()}


def patterns(section: str) -> dict[str, str]:
    """Return each pattern of a section, by its name."""
    return {name: pattern(f"{section}.{name}") for name in table(section)}


def phrases_like(sample: str) -> dict[str, str]:
    """Return the phrases that Etude writes, in the language of a sample."""
    return dict(_load("zh" if has_han(sample) else "en")["phrases"])


CAUTION = word_set("qualifiers.caution")
CONDITIONS = word_set("qualifiers.conditions")
HEDGES = word_set("qualifiers.hedges")
GRAMMAR = word_set("grammar.words")
COURTESY = word_set("courtesy.words")
LIST_SEPARATOR = re.compile(rf"\s*(?:{pattern('grammar.list_separator')})\s*")

_READ_VERBS = word_set("fields.read_verbs")
_STATUS_NAMES = word_set("fields.status")
_STATUS_MARKS = word_set("fields.status_anywhere")
_STATUS_CODE_WORDS = word_set("fields.status_code")
_IDENTITY_NAMES = word_set("fields.identity")
_IDENTITY_SUFFIXES = tuple(text("fields.identity_suffix").split())


def words_among(text: str, entries: frozenset[str]) -> set[str]:
    """Return the entries that a text uses: as whole words, or anywhere if they are Chinese."""
    found = set(entries.intersection(words(text)))
    if "t" in found and "n't" not in fold(text):
        found.remove("t")
    if has_han(text):
        found.update(entry for entry in entries if has_han(entry) and entry in text)
    return found


def is_content(word: str) -> bool:
    return word.isalnum() and word not in GRAMMAR and word not in COURTESY and word not in CAUTION


def names_a_status(name: str) -> bool:
    parts = name_words(name)
    if parts[-1:] == ["code"]:  # but not a postal or a country code
        return set(parts) <= _STATUS_CODE_WORDS
    return any(mark in name for mark in _STATUS_MARKS) or not _STATUS_NAMES.isdisjoint(parts[-1:])


def names_an_identity(name: str) -> bool:
    """Return whether a field of this name says who or which, and not how much or in what state."""
    last_word = name_words(name)[-1:]
    return name.endswith(_IDENTITY_SUFFIXES) or not _IDENTITY_NAMES.isdisjoint(last_word)


def sounds_like_a_read(tool: str) -> bool:
    """Return a guess from the name alone, which must never decide whether a call may be made."""
    return not _READ_VERBS.isdisjoint(name_words(tool.rpartition("__")[2])[:1])
