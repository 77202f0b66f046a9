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
from functools import cache

from etude.episodes.episode import Call, Episode, ToolDefinition
from etude.episodes.goals import texts_of, with_texts
from etude.episodes.secret_json import JSON_LITERAL, JSON_START, UNLABELLED, Label, literals_in
from etude.episodes.secret_names import SecretSpan
from etude.episodes.secret_patterns import find_secrets, may_hold_secret

MARKER = re.compile(r"REDACTED_[0-9a-f]{12}")

ESCAPE = re.compile(r"\\[u/]")  # These can hide a cue, and JSON within JSON hides it twice
WORD = re.compile(r"\w+|\S", re.ASCII)

# A secret is also replaced wherever else it stands, unless it may be a plain word there.
PROPAGATED_LENGTHS = range(4, 4097)
STOCK_PASSWORDS = re.compile(
    r"(?i)pass|password|secret|admin|root|user|guest|test|testing|demo|example|default|local"
    r"|postgres|mysql|redis|mongo|docker|ubuntu|token"
)

MAX_PREFILTERED = 50  # Past this many secrets, the prefilter is slower than the search

Finder = Callable[[str, Label], list[SecretSpan]]
Parser = Callable[[str, Label], list[tuple[str, Label]] | None]


class Redactor:
    def __init__(self, key: bytes | None = None, patterns: Sequence[re.Pattern[str]] = ()) -> None:
        self._key = key or os.urandom(32)
        self._patterns = patterns

    def marker(self, secret: str) -> str:
        """Return the marker that stands for a secret: a truncated HMAC-SHA256."""
        digest = hmac.digest(self._key, secret.encode(errors="replace"), "sha256")
        return f"REDACTED_{digest.hex()[:12]}"

    def text(self, text: str) -> str:
        return self.together([text])[0]

    def call(self, call: Call) -> Call:
        """Return the call with its secrets replaced.

        The arguments never depend on the result, so a call has one key before and after.
        """
        arguments = _arguments_text(call)
        _, result = self.together([arguments, call.result or ""])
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
        for tool in episode.tools:
            texts += [tool.description, json.dumps(tool.parameters)]
        redacted = self.together(texts)
        if redacted == texts:
            return episode
        parts = iter(redacted)
        turns = []
        for turn in episode.turns:
            text = next(parts)
            calls = tuple(_with_texts(call, next(parts), next(parts)) for call in turn.calls)
            turns.append(turn.model_copy(update={"text": text, "calls": calls}))
        goal = episode.goal and with_texts(episode.goal, parts)
        tools = tuple(_described(tool, next(parts), next(parts)) for tool in episode.tools)
        return episode.model_copy(update={"turns": tuple(turns), "goal": goal, "tools": tools})

    def together(self, texts: list[str]) -> list[str]:
        """Return the texts with their secrets replaced, in two passes.

        What is recognised as a secret in one of the texts is replaced in all of them.
        """
        known, find, parse = _SecretIndex(), cache(self._find), cache(literals_in)

        def find_and_index(text: str, label: Label) -> list[SecretSpan]:
            spans = find(text, label)
            for span in spans:
                if span.sure:
                    known.add(text[span.start : span.end])
            return spans

        def find_all(text: str, label: Label) -> list[SecretSpan]:
            return [*find(text, label), *known.find(text)]

        first_pass = [
            self._replace(text, find_and_index, parse) if self._may_hold_secret(text) else text
            for text in texts
        ]
        return [
            self._replace(text, find_all, parse) if known.may_be_in(redacted) else redacted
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
        if (literals := literals_in(text)) is not None:
            values = [value for value, _ in literals]
            if any(map(self._matches_a_pattern, filter(JSON_START.match, values))):
                return True
        return any(any(map(pattern.search, values)) for pattern in self._patterns)

    def _find(self, text: str, label: Label) -> list[SecretSpan]:
        spans = find_secrets(text, label)
        for pattern in self._patterns:
            group = "secret" if "secret" in pattern.groupindex else 0
            spans += (SecretSpan(*m.span(group)) for m in pattern.finditer(text) if m[group])
        return spans

    def _replace(self, text: str, find: Finder, parse: Parser, label: Label = UNLABELLED) -> str:
        """Return the text with a marker in place of each span that `find` gives.

        JSON is redacted value by value, so that it stays valid and keeps its layout.
        """
        if (literals := parse(text, label)) is None:
            if not (found := find(text, label)):
                return text
            spans = _merge_spans(found, text)
            return _splice(text, [(s, self.marker(text[s.start : s.end])) for s in spans])
        # Keys and many values repeat from one record to the next.
        replaced = {
            pair: self._replace(pair[0], find, parse, pair[1]) for pair in dict.fromkeys(literals)
        }
        if all(value == redacted for (value, _), redacted in replaced.items()):
            return text
        edits = []
        for written, (value, its_label) in zip(JSON_LITERAL.finditer(text), literals, strict=True):
            if (redacted := replaced[value, its_label]) != value:
                # A number has to become a string, and then none of it is left.
                whole = redacted if written[0][0] == '"' else self.marker(value)
                edits.append((SecretSpan(*written.span()), json.dumps(whole, ensure_ascii=False)))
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
        for word in self._words_in(text):
            for offset, length in self._anchors.get(word[0], ()):
                start = word.start() - offset
                if start >= 0 and text[start : start + length] in self._values:
                    yield SecretSpan(start, start + length)

    def _words_in(self, text: str) -> Iterator[re.Match[str]]:
        """Yield the words that may be anchors. A few are quicker to look for than all to cut."""
        if len(self._anchors) > MAX_PREFILTERED:
            yield from WORD.finditer(text)
            return
        for anchor in (anchor for anchor in self._anchors if anchor in text):
            # It opens with the literal, which `re` looks for quickly.
            is_a_word = re.match(r"\w", anchor, re.ASCII)
            pattern = rf"{anchor}(?<!\w{anchor})(?!\w)" if is_a_word else re.escape(anchor)
            yield from re.finditer(pattern, text, re.ASCII)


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


def _described(tool: ToolDefinition, description: str, schema: str) -> ToolDefinition:
    return tool.model_copy(update={"description": description, "parameters": json.loads(schema)})


def _with_texts(call: Call, arguments: str, result: str) -> Call:
    update = {"arguments": json.loads(arguments), "result": call.result and result}
    return call.model_copy(update=update)
