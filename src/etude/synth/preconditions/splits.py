"""Conditional invariants: what always held in one part of the examples, and not in the rest.

"Close my case" is always about the user's own, though a moderator closes any. As with Daikon's
splitters, the rows are split by a word or a label, and each part is searched again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from etude.dsl.terms import Expr, Term, expr, negation
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.preconditions.labels import label_columns, labels_seen
from etude.synth.preconditions.observations import ExpectationKind, ObservedWrite, where_present
from etude.synth.preconditions.significance import (
    ALPHA_AMONG_MANY,
    MIN_SUPPORT,
    is_unlikely_streak,
)
from etude.synth.values.table import value_in
from etude.text.lexicon import GRAMMAR
from etude.text.stemming import stems

MAX_SPLITS = 16
"""The largest parts, which are searched for relations. Labels are cheap, and sought in all."""


class Split(NamedTuple):
    rows: tuple[int, ...]
    condition: Term
    """It holds in just these rows."""


def by_wording(write: ObservedWrite, kinds: Sequence[ExpectationKind]) -> Iterator[Term]:
    """Yield what held whenever the request or the system prompt had some word, or lacked it."""
    # A word of a prompt may be its user's name, so it needs more examples before it is stored.
    for text, fewest in ((expr("request"), MIN_TASKS_SHARING), (expr("instructions"), MIN_SUPPORT)):
        splits = _splits_by_word(write, text, fewest)
        tests = _conditional(write, splits, kinds, in_all=[_labels_of_part])
        yield from (where_present([text], test) for test in tests)


def _labels_of_part(part: ObservedWrite) -> Iterator[Term]:
    """Yield the labels that a part kept to, even of a field that the step itself branches on."""
    return labels_seen(replace(part, guard=True, arguments=()))


def by_label(write: ObservedWrite, kinds: Sequence[ExpectationKind]) -> Iterator[Term]:
    """Yield what held whenever a field or a slot had some label, such as the role "member"."""
    splits = []
    for column in label_columns(write):
        having = defaultdict(list)
        for row in write.rows:
            having[column.values[row]].append(row)
        splits += [Split(tuple(own), expr("equal", column.term, v)) for v, own in having.items()]
    return _conditional(write, splits, kinds)


def _splits_by_word(write: ObservedWrite, text: Expr, fewest: int) -> list[Split]:
    """Return the rows that have each word, and then those that lack it. Grammar comes last."""
    having = defaultdict(list)
    for row in write.rows:
        for word in set(stems(write.table.rows[row].known.get(text, ""))):
            having[word].append(row)
    usual = [word for word in having if _examples_in(write, having[word]) >= fewest]
    with_it, without_it = [], []
    for word in sorted(usual, key=lambda word: (word in GRAMMAR, word)):
        is_said, own = expr("contains", text, word), set(having[word])
        with_it.append(Split(tuple(having[word]), is_said))
        without_it.append(Split(tuple(r for r in write.rows if r not in own), negation(is_said)))
    return with_it + without_it


def _conditional(
    write: ObservedWrite,
    splits: Sequence[Split],
    kinds: Sequence[ExpectationKind],
    in_all: Sequence[ExpectationKind] = (),
) -> Iterator[Term]:
    """Yield "if the condition, then the test" for each test that a part would seldom pass by luck.

    Large parts come first, and a part inside one of them does not repeat its tests.
    """
    distinct: dict[tuple[int, ...], Split] = {}
    for split in splits:
        if _is_significant(write, split, len(split.rows)):
            distinct.setdefault(split.rows, split)
    covered = defaultdict[Term, set[int]](set)
    for rank, split in enumerate(sorted(distinct.values(), key=lambda split: -len(split.rows))):
        part = replace(write, rows=split.rows)
        tried = (*in_all, *kinds) if rank < MAX_SPLITS else in_all
        for test in dict.fromkeys(test for infer in tried for test in infer(part)):
            if covered[test].issuperset(split.rows):
                continue
            passing = sum(value_in(test, write.table.rows[row]) is True for row in write.rows)
            if _is_significant(write, split, passing):
                covered[test].update(split.rows)
                yield negation(expr("and", split.condition, negation(test)))


def _is_significant(write: ObservedWrite, split: Split, passing: int) -> bool:
    """Return whether a part would seldom all pass a test that so many of all the rows pass.

    Its first example does not count, since the test was chosen to fit it.
    """
    examples = _examples_in(write, split.rows)
    share = passing / len(write.rows)
    return examples >= MIN_TASKS_SHARING and is_unlikely_streak(
        share, examples - 1, ALPHA_AMONG_MANY
    )


def _examples_in(write: ObservedWrite, rows: Sequence[int]) -> int:
    return len({write.table.rows[row].example for row in rows})
