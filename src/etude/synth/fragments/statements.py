"""Inferring what the agent's statements had in common, whenever a yes led to one kind of write."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from math import comb
from typing import NamedTuple

from etude.dsl.functions import Value, same
from etude.dsl.naming import states
from etude.dsl.terms import Scalar
from etude.episodes.episode import Call
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.quotations import (
    Leftover,
    fields_about,
    fields_in,
    leftover,
    terms_in,
    wording_of,
)
from etude.runtime.replies import words_of_tool
from etude.runtime.statements import earlier_writes, is_settled, label_of
from etude.runtime.wishes import words_heard
from etude.skills.statement import Statement
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.fragments.decisions import MAX_LABELS, RecordedDecision, tasks_with_each
from etude.text.assent import RESERVATIONS
from etude.text.lexicon import GRAMMAR
from etude.text.quoting import is_number, terms_of
from etude.text.stemming import search_stem
from etude.text.values import is_plain

MIN_TASKS_QUOTING = 2
MAX_STRAY_DIGITS = 2
"""A longer number that no record explains may be someone's own, and is not stored."""
MIN_USUAL_SHARE = 1 / 3
"""Of the statements, those that have a word if it or a substitute is to be needed."""
MIN_ACTION_SHARE = 0.5
NEARLY_ALL = 0.9
WORD_ALPHA = 0.005
"""A word goes with a label if luck would keep it from the other labels less often than this."""

_GRAMMAR = frozenset(terms_of(" ".join(GRAMMAR)))

Labels = dict[str, dict[str, tuple[str, ...]]]


class Agreement(NamedTuple):
    """A reply that had a yes in it, perhaps among much else, and the write that came next."""

    decision: RecordedDecision
    write: Call

    @property
    def point(self) -> DecisionPoint:
        return self.decision.point

    @property
    def task(self) -> str:
        return self.decision.task


def statement_of(
    examples: Sequence[Agreement],
    explained: Sequence[Agreement],
    labels: Labels,
    tools: Collection[str],
) -> Statement | None:
    """Return what the examples' statements were like, or None if no word says the action.

    `explained` are the examples whose arguments the step gives. `tools` are all those
    of the log that write.
    """
    quotes = _shared([(e.task, _fields_quoted(e)) for e in examples], MIN_TASKS_QUOTING)
    left = [(example, leftover(example.point, example.write, quotes)) for example in examples]
    words = _shared([(example.task, rest.words) for example, rest in left])
    tool = examples[0].write.name
    called = {call.name for example in examples for call in example.point.calls}
    nouns = {word for read in called.difference(tools) for word in words_of_tool(read)}
    if not (
        needs := tuple(_needs(examples, set(words) - _GRAMMAR, {*words_of_tool(tool)} - nouns))
    ):
        return None
    worded = [(e, wording_of(e.point, e.write, quotes)) for e in explained]
    return Statement(
        needs=needs,
        wording=_shared([(example.task, _storable(own)) for example, own in worded]),
        phrases=_shared(
            [
                (example.task, _harmless(example, rest, example in explained))
                for example, rest in left
            ]
        ),
        heard=_shared([(e.task, _storable(words_heard(e.point))) for e in explained]),
        quotes=quotes,
        labels=labels,
        settles=tuple(name for name in labels if _is_usually_settled(name, labels, examples)),
        previews=_previews(examples, labels),
    )


def _shared(
    rows: Sequence[tuple[str, Collection[str]]], fewest: int = MIN_TASKS_SHARING
) -> tuple[str, ...]:
    """Return the texts that enough tasks had to be nobody's own."""
    return tuple(sorted(t for t, tasks in tasks_with_each(rows).items() if len(tasks) >= fewest))


def _fields_quoted(example: Agreement) -> set[str]:
    """Return the fields that hold a number of the statement which the arguments do not."""
    given = terms_in([value for _, value in fields_in(example.write.arguments)])
    numbers = set(filter(is_number, terms_of(example.point.statement))) - given
    fields = fields_about(example.point, example.write.arguments)
    return {name for name, value in fields if numbers & terms_in([value])}


def _harmless(example: Agreement, rest: Leftover, is_explained: bool) -> list[str]:
    """Return the phrases that an example shows to be harmless.

    A reservation is harmless only if a bare yes was enough, and led to the call that the step would
    make. "Yes, the first" settles an "or", and "all except the lamp" changes the call.
    """
    assent = example.point.assent
    is_bare = is_explained and assent is not None and not assent.restatements
    return [
        phrase
        for phrase in _storable(rest.phrases)
        if is_bare or phrase.split()[0] not in RESERVATIONS
    ]


def _storable(phrases: Iterable[str]) -> list[str]:
    return [
        phrase
        for phrase in phrases
        if all(len(term) <= MAX_STRAY_DIGITS for term in phrase.split() if is_number(term))
    ]


def _needs(
    examples: Sequence[Agreement], familiar: Collection[str], of_tool: Collection[str]
) -> Iterator[tuple[str, ...]]:
    """Yield groups of words, such that nearly every statement had one word of each.

    A group is a usual word, with those that only ever stood in its place. The commonest word of
    the tool's own name is needed even if some statements had nothing in its place.
    """
    said = [set(terms_of(example.point.statement)) for example in examples]
    stems = set(map(search_stem, of_tool))
    shared = _shared([(example.task, own) for example, own in zip(examples, said, strict=True)])
    stem_of = {word: search_stem(word) for word in shared if word.isascii()}
    actions = {word for word, stem in stem_of.items() if stem in stems}
    having = {w: {at for at, own in enumerate(said) if w in own} for w in {*familiar, *actions}}
    seen: set[frozenset[str]] = set()
    for word in sorted(having, key=lambda word: (word not in actions, -len(having[word]), word)):
        group = [word]
        if word in actions:
            group += sorted(w for w in actions - {word} if stem_of[w] == stem_of[word])
        covered = set().union(*(having[member] for member in group))
        own_share = len(covered) / len(said)
        group += sorted(other for other in having if having[other].isdisjoint(covered))
        covered = covered.union(*(having[member] for member in group))
        is_action = word in actions and own_share >= MIN_ACTION_SHARE and not seen
        is_needed = is_action or (own_share >= MIN_USUAL_SHARE and len(covered) == len(said))
        if is_needed and not any(other <= set(group) for other in seen):
            seen.add(frozenset(group))
            yield tuple(group)


def labels_of(examples: Sequence[Agreement], calls: Sequence[tuple[str, Call]]) -> Labels:
    """Return for each argument with few values the words that went with each value alone.

    `calls` are all of the tool's, each with its task. A word is chosen by Fisher's exact test.
    """
    found: Labels = {}
    for name in examples[0].write.arguments:
        given = [(task, call.arguments.get(name)) for task, call in calls]
        rows = [(task, [label_of(value)]) for task, value in given if _may_be_a_label(value)]
        kinds = tasks_with_each(rows)
        usual = [label for label in _shared(rows) if label]
        is_typical = sum(own[0] in usual for _, own in rows) >= NEARLY_ALL * len(given)
        if usual and is_typical and 1 < len(kinds) <= MAX_LABELS:
            words = _words_with_labels(examples, name)
            found[name] = {label: tuple(sorted(words[label])) for label in usual}
    return found


def _may_be_a_label(value: Value) -> bool:
    """Return whether it is words, or a code such as gift_card_7, and not prose with numbers."""
    return isinstance(value, str) and (
        is_plain(value) or bool(re.fullmatch(r"[\w#-]+", value, re.ASCII))
    )


def _words_with_labels(examples: Sequence[Agreement], name: str) -> defaultdict[str, list[str]]:
    """Return the words of each label, from the statements that nothing in the reply overruled."""
    plain = [example for example in examples if example.point.assent]
    labels = [label_of(example.write.arguments[name]) for example in plain]
    having = defaultdict(list)
    for example, label in zip(plain, labels, strict=True):
        for word in set(terms_of(example.point.statement)) - GRAMMAR:
            having[word].append((example.task, label))
    found = defaultdict(list)
    for word, rows in having.items():
        tasks, own = map(set, zip(*rows, strict=True))
        if len(own) == 1 and len(tasks) >= MIN_TASKS_SHARING and not is_number(word):
            label = own.pop()
            if comb(labels.count(label), len(tasks)) < WORD_ALPHA * comb(len(plain), len(tasks)):
                found[label].append(word)
    return found


def _is_usually_settled(name: str, labels: Labels, examples: Sequence[Agreement]) -> bool:
    plain = [example for example in examples if example.point.assent]
    settled = sum(is_settled(e.write.arguments[name], labels[name], e.point) for e in plain)
    return settled >= MIN_ACTION_SHARE * len(plain)


def _previews(examples: Sequence[Agreement], labels: Labels) -> dict[str, dict[str, Scalar]]:
    """Return what marked the calls about the same record that usually came before the write.

    Another tool is a preview as it stands. The same tool needs an argument that sets it apart.
    """
    earlier = defaultdict(list)
    for example in examples:
        latest = {call.name: call for call in earlier_writes(example.write, example.point, labels)}
        for tool, call in latest.items():
            earlier[tool].append(call)
    writes = [example.write for example in examples]
    found: dict[str, dict[str, Scalar]] = {}
    for tool, calls in sorted(earlier.items()):
        if tool != writes[0].name:
            if len(calls) >= NEARLY_ALL * len(examples):
                found[tool] = {}
        elif len(calls) >= MIN_TASKS_SHARING and (marks := dict(_marks(calls, writes))):
            found[tool] = marks
    return found


def _marks(previews: Sequence[Call], writes: Sequence[Call]) -> Iterator[tuple[str, Scalar]]:
    """Yield each argument that had one value in the previews, and one other in the writes."""
    for name in sorted({name for call in (*previews, *writes) for name in call.arguments}):
        final = writes[0].arguments.get(name)
        given: list[Value] = [call.arguments.get(name) for call in previews]
        counts = Counter(value for value in given if isinstance(value, str | bool | None))
        if all(same(write.arguments.get(name), final) for write in writes):
            for value, count in counts.items():
                if value != final and count >= NEARLY_ALL * len(previews):
                    yield name, value


def is_always_stated(values: Sequence[Value], examples: Sequence[Agreement]) -> bool:
    pairs = zip(values, examples, strict=True)
    return all(states(example.point.statement, value) for value, example in pairs)
