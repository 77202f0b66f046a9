"""Learning the agent's closing reply, where it is a fixed text with known values in it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from etude.dsl.functions import contains
from etude.dsl.terms import PICKS, Term, expr, walk
from etude.synth.arguments.selections import remember_choices, select
from etude.synth.arguments.texts import template
from etude.synth.examples import Example
from etude.synth.procedure.blocks import Block
from etude.synth.values.table import Table

MIN_REPLIES = 5
_READINGS = ("result", "pages", "rounds", "error")


def learn_reply(task: Block, examples: Sequence[Example], steps: Collection[str]) -> Term:
    """Return a term for the reply of each branch that has one.

    Elsewhere it gives None, and the last result stands in.
    """
    branches: defaultdict[object, dict[int, str]] = defaultdict(dict)
    for index, (row, example) in enumerate(zip(task.table.rows, examples, strict=True)):
        ran = frozenset(ref for ref in row.known if ref.op in _READINGS and ref.name in steps)
        last = [turn for turn in example.episode.turns if turn.role == "assistant"][-1]
        branches[ran][index] = last.text
    only_reads = not any(example.writes for example in examples)
    reply: Term = None
    for replies in branches.values():
        if len(replies) < MIN_REPLIES or len(set(replies.values())) == 1:
            continue
        text, guard = template(task.table, replies, escape=False), task.guard_for(list(replies))
        if only_reads and not _needs(text) and (item := _item_named(task.table, replies)):
            remember_choices(task.table, item)
            text = template(task.table, replies, escape=False) or item
        if text is None or guard is None or (only_reads and not _needs(text)):
            continue
        if (_needs(text) | _needs(guard.term)).issubset(steps):
            reply = text if guard.term is True else expr("if", guard.term, text, reply)
    return reply


def _item_named(table: Table, replies: Mapping[int, str]) -> Term:
    """Return a pick of the one item that each reply names, as in answering "which is best?"."""
    for collection in table.lists:
        inner = table.items(collection)
        for field in inner.own:
            named: dict[int, list[str]] = {row: [] for row in replies}
            for row, value in zip(inner.rows, field.values, strict=True):
                if isinstance(value, str) and contains(replies.get(row.parent, ""), value):
                    named[row.parent].append(value)
            longest = {row: max(values, key=len, default="") for row, values in named.items()}
            if all(v and all(part in v for part in named[row]) for row, v in longest.items()):
                picks = (part for part in walk(select(table, longest)) if part.op in PICKS)
                if pick := next(picks, None):
                    return pick
    return None


def _needs(term: Term) -> set[str]:
    return {part.name for part in walk(term) if part.op in _READINGS}
