"""Which names tell of a secret, and which values each of them could name.

The less sure a name is, the more its value must look like a secret.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from pydantic_core import SchemaValidator, core_schema

from etude.text import lexicon

SecretKind = Literal["password", "code", "key", "token", "inner", "mixed", "maybe", "random"]


class SecretSpan(NamedTuple):
    start: int
    end: int
    sure: bool = True
    """False for a plain word, which is a secret only where it stands."""


_NO_PLACE = r"(?![/~]|\./|https?:|\d{4}-\d\d-\d\d)"
_MIXED_RUN = r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{12}"
_VALUES: dict[SecretKind, str] = {
    "password": r"(?!/home/|/Users/|https?://).+",  # `pwd` is also a folder
    "code": r"\d{3,8}",
    "key": rf"{_NO_PLACE}.{{6,}}",
    "token": rf"{_NO_PLACE}(?![A-Za-z][a-z]{{0,8}}$|\d{{1,9}}$).{{6,}}",  # not PAD_TOKEN=padding
    "inner": rf"{_NO_PLACE}(?![\d.]{{1,5}}$)\S{{4,}}",  # under a name such as `secrets`
    "mixed": rf"{_NO_PLACE}(?=.*[A-Za-z])(?=.*[\d!@#$%^&*])[!-~]{{6,}}",
    "maybe": rf"{_NO_PLACE}(?!0x|.*://)(?=.*\d)(?=.*[A-Za-z])\S{{12,}}",
    "random": rf"{_NO_PLACE}(?!0x|.*://|.*\.[a-z]{{2,4}}$)(?=.*{_MIXED_RUN})\S{{16,}}",
}
_VALUE_PATTERNS = {kind: re.compile(pattern, re.DOTALL) for kind, pattern in _VALUES.items()}

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\x00-\x7f]+")
_ENDINGS: dict[SecretKind, re.Pattern[str]] = {
    "password": re.compile(f"({lexicon.pattern('secrets.password')})$"),
    "code": re.compile(r"\b(cv[vc]|pin)$"),
    "key": re.compile(f"({lexicon.pattern('secrets.key')})s?$"),
    "maybe": re.compile(r"(token|credential|\bauth|authorization|cookie)s?$|^pass$"),
    "random": re.compile(r"\w keys?$|\bpat$"),
}
_NO_SECRET_NAME = lexicon.regex("secrets.other_name")
_DESCRIBING = lexicon.word_set("secrets.describing")
LINES_TOGETHER = 32
MAX_NAME = 80  # characters
MAX_QUALIFIERS = 3  # words after the telling one, as in API_KEY_EU_PROD

PLACEHOLDER = re.compile(
    r"""(?xi) \$[{(].* | .*(\.\.\.|…|\*\*\*|\}\}) | (?-i:[A-Z][A-Z_]*_(KEY|TOKEN|SECRET|PASSWORD))
    | \$(?-i:[A-Z_]+|[a-z_]+(?:[A-Z][a-z]+)*) | \$[A-Z_]+\$ | `.*` | \}\}.*
    | <.*> | \{.*\} | \[.*\] | %\(?\w*\)?s | %\w+%
    | [\W_x]* | (.*[_-])?your[ _-].*
    | true|false|none|null|nil|undefined|yes|no|required|optional|redacted
    | str|string|bytes|int|bool|boolean|text|any|(var)?char(\(\d*\))?"""
)
_SCHEME = re.compile(r"(?i:basic|bearer|token) +")
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,13}(?:[ _-][a-z]{1,14}){0,3}")

_WORD_END = r"s?(?:[^a-z]|$)"
KEYWORD = f"(?i:{lexicon.pattern('secrets.keyword')}|{lexicon.pattern('secrets.weak_keyword')})"
SURE_NAME_CUE = (
    rf"(?i:{lexicon.pattern('secrets.keyword')}){_WORD_END}|TOKEN|CREDENTIAL|AUTH[^O]|COOKIE"
)
"""A name under which a value need not look random."""
NAME_CUE = KEYWORD + _WORD_END
RANDOM_CUE = r"(?:[!-~]{6}[0-9][A-Za-z0-9]|[A-Za-z0-9][0-9][!-~]{6})"
"""Some of any value that is long, and has a digit beside a letter or another digit."""


def prefilter(pattern: str) -> Callable[[bytes], bool]:
    """Return a quick test of whether UTF-8 text holds the pattern.

    Pydantic searches with Rust's regex engine, tens of times faster here than `re`.
    """
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


has_keyword = prefilter(NAME_CUE)


def lines_with(cue: Callable[[bytes], bool], text: str) -> Iterator[int]:
    """Yield the numbers of the lines that have a cue. Most are passed over many at a time."""
    lines = text.encode(errors="replace").split(b"\n")
    for start in range(0, len(lines), LINES_TOGETHER):
        some = lines[start : start + LINES_TOGETHER]
        if cue(b"\n".join(some)):
            yield from (number for number, line in enumerate(some, start) if cue(line))


def split_name(name: str) -> str:
    """Return a name in camel case or snake case as lowercase words, without its digits."""
    return " ".join(_NAME_WORD.findall(name[-MAX_NAME:])).lower()


def kind_named(name: str) -> SecretKind | None:
    """Return the kind of secret that a field, column or variable of this name holds, if any."""
    return _kind_named(name[-MAX_NAME:])


@lru_cache(maxsize=4096)
def _kind_named(name: str) -> SecretKind | None:
    if not has_keyword(name.encode(errors="replace")) or name in ("PWD", "OLDPWD"):
        return None
    words = split_name(name).split()
    for count in range(min(MAX_QUALIFIERS + 1, len(words))):
        head = " ".join(words[: len(words) - count])
        if _NO_SECRET_NAME.search(head):
            return None
        kind = next((kind for kind, ending in _ENDINGS.items() if ending.search(head)), None)
        if kind:
            return _qualified(kind, name) if count else _as_setting(kind, name)
        if words[-count - 1] in _DESCRIBING:  # as in `token_count` or `secret_name`
            return None
    return "random" if name == "KEY" else None


def _as_setting(kind: SecretKind, name: str) -> SecretKind:
    """Return the kind, which is surer for a name in capitals, as in an environment."""
    return "token" if kind == "maybe" and name.isupper() else kind


def _qualified(kind: SecretKind, name: str) -> SecretKind | None:
    """Return the kind for a name that goes on after its telling word, as DB_PASSWORD_OLD does."""
    if kind == "password":
        return "key" if name.isupper() else "mixed"
    if kind == "key":
        return "maybe"
    return None if kind == "code" else "random"


@lru_cache(maxsize=4096)
def kind_under(outer: str, kind: SecretKind | None, inner: str = "") -> SecretKind | None:
    """Return the kind of a field, or of an item, inside data whose name is `outer`."""
    if own := kind_named(inner):
        return own
    last = split_name(inner).rpartition(" ")[2] if kind else ""
    if kind is None or last in _DESCRIBING:
        return None
    if last == "value" or (kind == "code" and not inner):
        return kind
    if kind in ("password", "key", "inner") or "credential" in outer.lower():
        return "inner"
    return "random" if inner or kind == "code" else kind


def kind_beside(name: str) -> SecretKind | None:
    """Return the kind of the value in the next cell. That may as well be the next of some names."""
    kind = kind_named(name)
    if kind == "password":
        return "inner" if name.isupper() else "mixed"
    return "maybe" if kind in ("key", "token") else kind


def could_be(kind: SecretKind, value: str) -> bool:
    """Return whether a value could be the kind of secret that its name says."""
    if not _VALUE_PATTERNS[kind].fullmatch(value) or PLACEHOLDER.fullmatch(value):
        return False
    # A list under `secrets` may only name them.
    return kind != "inner" or not (_PLAIN_WORDS.fullmatch(value.lower()) and kind_named(value))


def secret_in(kind: SecretKind | None, value: str, at: int = 0) -> SecretSpan | None:
    """Return the span of a whole value that stands at an offset, less a scheme such as `Bearer`.

    Only a password is taken for the same secret elsewhere when it is a plain word.
    """
    if kind is None:
        return None
    start = scheme.end() if (scheme := _SCHEME.match(value)) else 0
    if not could_be("key" if start else kind, value[start:]):
        return None
    is_sure = kind == "password" or not _PLAIN_WORDS.fullmatch(value[start:])
    return SecretSpan(at + start, at + len(value), is_sure)
