"""Replacing secrets with markers, before anything is stored.

A marker is a keyed digest of the secret, so equal values stay equal and data flow can be followed.
"""

import hmac
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from etude.episodes.episode import Call, Episode
from etude.episodes.goals import texts_of, with_texts
from etude.episodes.secret_patterns import SecretSpan, find_secrets, may_hold_secret

MARKER = re.compile(r"REDACTED_[0-9a-f]{12}")

JSON_START = re.compile(r'\s*[\[{"]')
JSON_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')
JSON_TOKEN = re.compile(rf"({JSON_LITERAL.pattern})(\s*:)?|[{{}}]")
ESCAPE = re.compile(r"\\[u/]")  # These can hide a cue, and JSON within JSON hides it twice
WORD = re.compile(r"\w+|\S", re.ASCII)

# A secret is also replaced wherever else it stands, unless it may be a plain word there.
PROPAGATED_LENGTHS = range(4, 4097)
STOCK_PASSWORDS = re.compile(
    r"(?i)pass|password|secret|admin|root|user|guest|test|testing|demo|example|default|local"
    r"|postgres|mysql|redis|mongo|docker|ubuntu|token"
)

MAX_PREFILTERED = 50  # Past this many secrets, the prefilter is slower than the search

Finder = Callable[[str, str], Iterable[SecretSpan]]


class Redactor:
    def __init__(self, key: bytes | None = None, patterns: Sequence[re.Pattern[str]] = ()) -> None:
        self._key = key or os.urandom(32)
        self._patterns = patterns

    def marker(self, secret: str) -> str:
        """Return the marker that stands for a secret: a truncated HMAC-SHA256."""
        digest = hmac.digest(self._key, secret.encode(errors="replace"), "sha256")
        return f"REDACTED_{digest.hex()[:12]}"

    def text(self, text: str) -> str:
        return self._redact_together([text])[0]

    def call(self, call: Call) -> Call:
        """Return the call with its secrets replaced.

        The arguments never depend on the result, so a call has one key before and after.
        """
        arguments = _arguments_text(call)
        _, result = self._redact_together([arguments, call.result or ""])
        return _with_texts(call, self.text(arguments), result)

    def episode(self, episode: Episode) -> Episode:
        """Return the episode with its secrets replaced: the same object, if it holds none."""
        texts = []
        for turn in episode.turns:
            texts.append(turn.text)
            for call in turn.calls:
                texts += [_arguments_text(call), call.result or ""]
        if episode.goal:
            texts += texts_of(episode.goal)
        redacted = self._redact_together(texts)
        if redacted == texts:
            return episode
        parts = iter(redacted)
        turns = []
        for turn in episode.turns:
            text = next(parts)
            calls = tuple(_with_texts(call, next(parts), next(parts)) for call in turn.calls)
            turns.append(turn.model_copy(update={"text": text, "calls": calls}))
        goal = episode.goal and with_texts(episode.goal, parts)
        return episode.model_copy(update={"turns": tuple(turns), "goal": goal})

    def _redact_together(self, texts: list[str]) -> list[str]:
        """Return the texts with their secrets replaced, in two passes.

        What is recognised as a secret in one of the texts is replaced in all of them.
        """
        known = _SecretIndex()

        def find_and_index(text: str, field: str) -> list[SecretSpan]:
            spans = list(self._find(text, field))
            for span in spans:
                if span.sure:
                    known.add(text[span.start : span.end])
            return spans

        def find_all(text: str, field: str) -> list[SecretSpan]:
            return [*self._find(text, field), *known.find(text)]

        first_pass = [
            self._replace(text, find_and_index) if self._may_hold_secret(text) else text
            for text in texts
        ]
        return [
            self._replace(text, find_all) if known.may_be_in(redacted) else redacted
            for text, redacted in zip(texts, first_pass, strict=True)
        ]

    def _may_hold_secret(self, text: str) -> bool:
        """Return the result of a quick prefilter, which spares most texts the search."""
        if self._patterns and self._matches_a_pattern(text):
            return True
        if "\\" in text and JSON_START.match(text) and ESCAPE.search(text):
            with suppress(ValueError, RecursionError):
                text = json.dumps(json.loads(text), ensure_ascii=False)
            return bool(ESCAPE.search(text)) or may_hold_secret(text)
        return may_hold_secret(text)

    def _matches_a_pattern(self, text: str) -> bool:
        """Return whether a user's pattern matches the text, or a value in it if it is JSON."""
        values = [text]
        if _is_json(text):
            literals = f"[{','.join(JSON_LITERAL.findall(text))}]"
            values = json.loads(literals, strict=False, parse_int=str, parse_float=str)
            if any(map(self._matches_a_pattern, filter(JSON_START.match, values))):
                return True
        return any(any(map(pattern.search, values)) for pattern in self._patterns)

    def _find(self, text: str, field: str) -> Iterator[SecretSpan]:
        yield from find_secrets(text, field)
        for pattern in self._patterns:
            group = "secret" if "secret" in pattern.groupindex else 0
            yield from (SecretSpan(*m.span(group)) for m in pattern.finditer(text) if m[group])

    def _replace(self, text: str, find: Finder, field: str = "") -> str:
        """Return the text with a marker in place of each span that `find` gives.

        JSON is redacted value by value, so that it stays valid and keeps its layout.
        """
        if not _is_json(text):
            spans = _merge_spans(find(text, field), text)
            return _splice(text, [(s, self.marker(text[s.start : s.end])) for s in spans])
        edits = []
        for leaf in _leaves(text):
            redacted = self._replace(leaf.value, find, leaf.field)
            if redacted != leaf.value:
                # A number has to become a string, and then none of it is left.
                whole = redacted if text[leaf.span.start] == '"' else self.marker(leaf.value)
                edits.append((leaf.span, json.dumps(whole, ensure_ascii=False)))
        return _splice(text, edits)


def is_redacted(text: str) -> bool:
    """Return whether a text holds the marker of a secret."""
    return bool(MARKER.search(text))


class _SecretIndex:
    """Secrets, indexed by their longest word, so that one pass over a text finds any number."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._short: set[str] = set()
        """Too short to be told from a word, unless it is the whole of a value."""
        self._anchors: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)

    def add(self, value: str) -> None:
        if 1 < len(value) < PROPAGATED_LENGTHS.start:
            self._short.add(value)
        if len(value) not in PROPAGATED_LENGTHS or STOCK_PASSWORDS.fullmatch(value):
            return
        if word := max(WORD.finditer(value), key=lambda word: len(word[0]), default=None):
            self._values.add(value)
            self._anchors[word[0]].add((word.start(), len(value)))

    def may_be_in(self, text: str) -> bool:
        if len(self._anchors) > MAX_PREFILTERED:
            return True
        return any(word in text or not word.isascii() for word in (*self._anchors, *self._short))

    def find(self, text: str) -> Iterator[SecretSpan]:
        if text in self._short:
            yield SecretSpan(0, len(text))
        for word in WORD.finditer(text):
            for offset, length in self._anchors.get(word[0], ()):
                start = word.start() - offset
                if start >= 0 and text[start : start + length] in self._values:
                    yield SecretSpan(start, start + length)


class _Leaf(NamedTuple):
    span: SecretSpan
    value: str
    field: str


def _is_json(text: str) -> bool:
    if JSON_START.match(text):
        with suppress(ValueError, RecursionError):
            json.loads(text, strict=False)
            return True
    return False


def _leaves(text: str) -> Iterator[_Leaf]:
    """Yield the keys, strings and numbers of valid JSON, each value with the name that it has."""
    field = previous = ""
    for token in JSON_TOKEN.finditer(text):
        if token[0] in "{}":
            field = previous = ""
            continue
        literal = token[1]
        value = json.loads(literal, strict=False) if "\\" in literal else literal.strip('"')
        span = SecretSpan(token.start(), token.start() + len(literal))
        if token[2]:
            yield _Leaf(span, value, "")
            # As in {"name": "DB_PASSWORD", "value": …}
            named_before = value.lower() == "value" and field.lower() in ("name", "key")
            field = previous if named_before else value
            previous = ""
        else:
            is_option = previous.startswith("--") and not value.startswith("-")
            yield _Leaf(span, value, previous if is_option else field)
            previous = value


def _merge_spans(spans: Iterable[SecretSpan], text: str) -> list[SecretSpan]:
    """Return the spans with overlapping ones joined, less those that a marker already covers."""
    merged: list[SecretSpan] = []
    ordered = sorted(spans)
    markers = [SecretSpan(*m.span()) for m in MARKER.finditer(text)][::-1] if ordered else []
    for span in ordered:
        while markers and markers[-1].end <= span.start:
            markers.pop()
        if markers and markers[-1].start < span.end:
            continue
        if merged and span.start < merged[-1].end:
            merged[-1] = SecretSpan(merged[-1].start, max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged


def _splice(text: str, edits: Iterable[tuple[SecretSpan, str]]) -> str:
    parts, position = [], 0
    for span, replacement in edits:
        parts += [text[position : span.start], replacement]
        position = span.end
    return "".join([*parts, text[position:]])


def _arguments_text(call: Call) -> str:
    return json.dumps(call.arguments)


def _with_texts(call: Call, arguments: str, result: str) -> Call:
    update = {"arguments": json.loads(arguments), "result": call.result and result}
    return call.model_copy(update=update)
