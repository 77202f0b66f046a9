"""Inducing one procedure from the examples of one kind of task.

The examples are worked through together, from their first calls on. At each turn the tool that
comes next is accounted for by a step, in the innermost place where its arguments and its guard
can be explained. A read that nothing explains is a stray, and is passed over.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cache

from etude.dsl.phrases import listed
from etude.dsl.terms import PICKS, Expr, Term, expr, walk
from etude.match.fields import fields_of
from etude.runtime.checks import error_of
from etude.runtime.dispatch import bindings_for, without_slots
from etude.skills.pipeline import Loop, Step, steps_in
from etude.synth import costs
from etude.synth.arguments.search import UNEXPLAINED, remember_choices
from etude.synth.costs import Explanation
from etude.synth.examples import Example, Move, purpose_of
from etude.synth.preconditions.expectations import amounts, expectations, records
from etude.synth.procedure.blocks import Block
from etude.synth.procedure.placement import (
    Placement,
    UnplacedCalls,
    loop_guard,
    place_in_loop,
    place_read,
    place_write,
)
from etude.synth.procedure.replies import learn_reply
from etude.synth.procedure.strays import USUAL, omitted_checks, without_strays
from etude.synth.values.table import Row, Table

MAX_STEPS = 60
MAX_LOOP_DEPTH = 3
MIN_USES_OF_A_GUARD = 5
THIN = 3
"""A write that fewer examples made is known, but handed back."""


@dataclass
class Procedure:
    steps: tuple[Step | Loop, ...] = ()
    answer: Term = None
    flaw: str | None = None
    """What could not be explained, if anything."""
    is_hopeless: bool = False
    """Whether the work was in reads that nothing explains, which more examples would not mend."""
    outliers: set[Example] = field(default_factory=set)
    """The examples that a read or an argument does not fit. Without them there may be no flaw."""


def induce(examples: Sequence[Example], with_reply: bool = True) -> Procedure:
    """Where a write is repeated there are two readings, and the likelier is tried first."""
    writes = [[move for move in example.moves if move.is_write] for example in examples]
    if all(len(made) == len(one.writes) for one, made in zip(examples, writes, strict=True)):
        return _Induction(examples, loosely=False).run(with_reply)
    # Taking two uses of a tool for one is a long search, and is usually in vain.
    has_several_uses = any(
        len({(move.call.name, *sorted(move.call.arguments)) for move in made}) > len(one.writes)
        for one, made in zip(examples, writes, strict=True)
    )
    readings = {}
    for loosely in (has_several_uses, not has_several_uses):
        readings[loosely] = _Induction(examples, loosely).run(with_reply)
        if not readings[loosely].flaw:
            return readings[loosely]
    return readings[False]


def _is_a_plain_rule(guard: Explanation, uses: int) -> bool:
    return guard.cost <= costs.MAX_PLAIN_CONDITION and uses >= MIN_USES_OF_A_GUARD


def bindings_of(example: Example) -> dict[Expr, object]:
    places = [(span.start, span.end) for span in example.spans]
    wording = "" if fields_of(example.request) else without_slots(example.request, places)
    return bindings_for(example.slots, wording, example.episode.turns, example.today)


class _Induction:
    def __init__(self, examples: Sequence[Example], loosely: bool) -> None:
        """Read loosely, one tool may serve several purposes, and a loop may stop early."""
        self.examples, self.loosely = examples, loosely
        self.sorts = {
            move: purpose_of(example, move) if loosely and move.is_write else move.call.name
            for example in examples
            for move in example.moves
        }
        table = Table([Row(index, bindings_of(e)) for index, e in enumerate(examples)])
        for slot in dict.fromkeys(name for example in examples for name in example.slots):
            table.add(expr("slot", slot))
        table.add(expr("get", expr("said"), 0), cost=costs.CONTEXT)
        table.add(expr("today"), cost=costs.CONTEXT)
        self.open = [Block(table)]
        """The task, and the loops that a next step could still join, from the outside in."""
        self.left = {index: list(example.moves) for index, example in enumerate(examples)}
        self.names: set[str] = set()
        self.writes: set[str] = set()
        self.usual: set[str] = set()
        self.strays: dict[str, set[int]] = {}
        written = {m.call.key for example in examples for m in example.moves if m.is_write}
        self.writes_are_fixed = len(written) <= len({tool for e in examples for tool in e.writes})
        self.procedure = Procedure()

    def run(self, with_reply: bool) -> Procedure:
        while any(self.left.values()) and not self.procedure.flaw:
            if len(self.names) >= MAX_STEPS:
                self.procedure.flaw = f"its runs do not fit in {MAX_STEPS} steps"
                break
            self._account_for(self._next_tool())
        self._close_down_to(1)
        root = self.open[0]
        self.procedure.steps = without_strays(root.nodes, self.writes | self.usual)
        if not self.procedure.steps:
            self.procedure.flaw = self.procedure.flaw or "its runs have no step in common"
        if not self.procedure.flaw and (
            checks := omitted_checks(self.procedure.steps, self.examples)
        ):
            tools = listed(checks, "or")
            self.procedure.flaw = f"nothing explains the check that most runs made with {tools}"
        if with_reply and not self.procedure.flaw:
            kept = {n.name if isinstance(n, Step) else n.each for n in self.procedure.steps}
            self.procedure.answer = learn_reply(root, self.examples, kept)
        return self.procedure

    def _next_tool(self) -> str:
        """Of the tools that come next somewhere, the one that least often waits behind another."""
        sorts = self.sorts
        heads = Counter(sorts[moves[0]] for moves in self.left.values() if moves)
        users = Counter(n for moves in self.left.values() for n in {sorts[m] for m in moves})
        writes = {sorts[m] for moves in self.left.values() for m in moves[:1] if m.is_write}
        tool = max(sorted(heads), key=lambda n: (heads[n] / users[n], n not in writes, heads[n]))
        # An example that has reads to make first must not count as one without this write.
        for moves in self.left.values() if tool in writes else ():
            write = next((move for move in moves if move.is_write), None)
            if write and sorts[write] == tool and write is not moves[0]:
                return sorts[moves[0]]
        return tool

    def _account_for(self, tool: str) -> None:
        waiting = {
            index: own
            for index, moves in self.left.items()
            if (own := [m for m in moves if self.sorts[m] == tool])
        }
        heads = {
            i: moves[0] for i, moves in self.left.items() if moves and self.sorts[moves[0]] == tool
        }
        name = self._name_for(next(iter(heads.values())).call.name)
        is_write = next(iter(heads.values())).is_write
        attempt = self._writes if is_write else self._reads
        placement = attempt(name, heads, waiting)
        if placement:
            self._commit(name, placement)
            return
        for index, move in heads.items():
            self.left[index].remove(move)
            self.strays.setdefault(tool, set()).add(index)
        if self.writes_are_fixed and len(self.strays[tool]) >= len(self.examples) / 2:
            # With no write that depends on the task, the unexplained reads were the real work.
            self.procedure.is_hopeless = True
            self.procedure.flaw = (
                f"nothing in the request or the results explains the arguments of {tool}"
            )

    def _writes(self, name: str, heads: dict[int, Move], waiting: UnplacedCalls) -> Placement:
        @cache
        def looped(depth: int) -> list[Placement]:
            """With this many blocks open."""
            repeated = any(len(moves) > 1 for moves in waiting.values())
            # A write that no task makes twice is for one chosen item, unless it has company.
            goes_on = any(s.name in self.writes for b in self.open[1:] for s in steps_in(b.nodes))
            tried = self._loops(name, waiting, new=repeated) if repeated or goes_on else ()
            return [one for one in tried if (goes_on or one.repeats) and one.takes(heads)]

        # A fixed number of calls, on some of a list's items, is likelier a step for each.
        is_fixed = len(waiting) == len(self.examples) and len(set(map(len, waiting.values()))) == 1
        whole = [one for one in looped(len(self.open)) if one.is_whole and one.keeps_order]
        best = max(whole, key=lambda one: one.size, default=None)
        never_varies = len({tuple(m.call.key for m in moves) for moves in waiting.values()}) == 1
        if best and not (
            is_fixed and (never_varies or (best.guard and best.guard.term is not True))
        ):
            return best
        self._close_down_to(1)
        if self.loosely and not is_fixed and (search := self._search(name, waiting)):
            return search
        anywhere = {index: moves[0] for index, moves in waiting.items()}  # made in either order
        singles = [
            place_write(self.open[0], moves)
            for moves in [heads, anywhere][: 1 + (anywhere != heads)]
        ]
        whole = [one for one in singles if one.is_whole and not self._unrolls(one, waiting)]
        if whole:
            return min(whole, key=lambda one: one.guard.cost if one.guard else 0)
        if loop := max(
            looped(len(self.open)), key=lambda one: (one.is_whole, one.size), default=None
        ):
            return loop
        return singles[0]

    def _search(self, name: str, waiting: UnplacedCalls) -> Placement | None:
        """The items of a list, each tried in turn until one will do."""
        total = sum(map(len, waiting.values()))
        tried = (
            self._loops(name, waiting, new=True, stops_early=True) if total > len(waiting) else ()
        )
        whole = [one for one in tried if one.is_whole and one.keeps_order and one.size == total]
        needed = [one for one in whole if one.block.when is not None]
        return min(needed, key=lambda one: one.guard.cost if one.guard else 0, default=None)

    def _unrolls(self, single: Placement, waiting: UnplacedCalls) -> bool:
        """Taking "the first" of what is a list of calls would fit only lists as short as these."""
        picks = (part for term in single.arguments.values() for part in walk(term))
        by_place = any(part.op in PICKS and part.op != "only" for part in picks)
        return by_place and len(set(map(len, waiting.values()))) > 1

    def _reads(self, name: str, heads: dict[int, Move], waiting: UnplacedCalls) -> Placement | None:
        total = sum(map(len, waiting.values()))
        looped = self._loops(name, waiting, new=total > len(waiting))
        loop = min(
            (one for one in looped if one.takes(heads)),
            key=lambda one: (-round(one.size / total, 1), one.guard.cost if one.guard else 99),
            default=None,
        )
        if loop and loop.repeats and (loop.guard or loop.size >= 1.4 * len(waiting)):
            return loop
        soon = {
            i: own for i, moves in waiting.items() if (own := self._before_next_write(i, moves))
        }
        first = {index: moves[0] for index, moves in soon.items()}
        single = place_read(self.open[0], name, first, {index: waiting[index] for index in soon})
        if single is None and len(self.open) > 1 and self._follow_the_loop(heads):
            self._close_down_to(1)  # it may need what the loop has read
            return self._reads(name, heads, waiting)
        if single and (single.guard or len(single.moves) >= len(self.examples) / 2):
            return single
        return loop if loop and (loop.guard or loop.repeats) else None

    def _follow_the_loop(self, heads: dict[int, Move]) -> bool:
        """Whether these calls came after all that is accounted for, as strays seldom all do."""
        return len(heads) >= THIN and all(
            all(move in self.left[index] for move in self.examples[index].moves[head.position :])
            for index, head in heads.items()
        )

    def _before_next_write(self, index: int, moves: Sequence[Move]) -> list[Move]:
        write = next((move.position for move in self.left[index] if move.is_write), None)
        return [move for move in moves if write is None or move.position < write]

    def _loops(
        self, name: str, waiting: UnplacedCalls, new: bool, stops_early: bool = False
    ) -> Iterator[Placement]:
        """Inside each open loop, then in a new loop over any list that is known there."""
        for depth, block in reversed(list(enumerate(self.open))):
            if depth and (placement := place_in_loop(block, name, waiting)):
                yield placement
            for collection in block.table.own_lists if new and depth < MAX_LOOP_DEPTH else ():
                if collection.cost < 1:
                    item = self._name_for(block.table.name_for(collection.term))
                    body = Block(block.table.items(collection, item, fresh=True), collection.term)
                    if placement := place_in_loop(body, name, waiting, stops_early):
                        body.when = loop_guard(block, body, placement)
                        yield placement

    def _commit(self, name: str, placement: Placement) -> None:
        block, rows = placement.block, placement.block.table.rows
        if not any(block is one for one in self.open):
            depth = next(i for i, one in enumerate(self.open) if one.table is block.table.outer)
            self._close_down_to(depth + 1)
            self.open.append(block)
            self.names.add(block.table.item)
        self._close_down_to(next(i for i, one in enumerate(self.open) if one is block) + 1)
        step = self._step(name, placement)
        self.names.add(name)
        block.add_step(step, {row: [m.call for m in ms] for row, ms in placement.moves.items()})
        for row, moves in placement.moves.items():
            example = rows[row].example
            self.left[example] = [move for move in self.left[example] if move not in moves]

    def _step(self, name: str, placement: Placement) -> Step:
        block = placement.block
        moves = [move for made in placement.moves.values() for move in made]
        step = Step(
            name=name,
            tool=moves[0].call.name,
            when=placement.guard.term if placement.guard else True,
            arguments=placement.arguments,
            errors=tuple(sorted({error_of(move.call) for move in moves if move.call.failed})),
        )
        if moves[0].is_write:
            return self._as_write(step, placement)
        guard = placement.guard
        if guard and (guard.term is True or _is_a_plain_rule(guard, len(placement.moves))):
            self.usual.add(name)
        elif len(placement.moves) >= USUAL * len(block.table.rows):
            self.usual.add(name)
            if guard and block.over is None:  # Some intricate guard fits any few lapses
                step = step.model_copy(update={"when": True})
        if not guard and block.over is None:
            skipped = self.left.keys() - placement.moves.keys()
            self.procedure.outliers.update(self.examples[index] for index in skipped)
        if not guard and block.over is not None:
            block.table.cut_short.add(expr("rounds", block.table.item))
        return step.model_copy(
            update={
                "again": placement.again,
                "retries": max(len(move.retried) for move in moves),
                "retry_on": tuple(sorted({error for move in moves for error in move.retried})),
            }
        )

    def _as_write(self, step: Step, placement: Placement) -> Step:
        table, rows = placement.block.table, list(placement.moves)
        times = Counter(table.rows[row].example for row in rows)
        self.writes.add(step.name)
        unexplained = [name for name, term in step.arguments.items() if term is UNEXPLAINED]
        for term in step.arguments.values():
            remember_choices(table, term)
        sound = [row for row in rows if not self._was_refused(placement, row)] or rows
        expects = expectations(table, sound, step.when, list(step.arguments.values()))
        if placement.guard and placement.block.over is None and self._is_a_fluke(times.keys()):
            placement.guard = None
        fewest = min(len(rows), len(table.rows) - len(rows))
        if placement.guard and not placement.guard.is_shown_by(fewest):
            placement.guard = None
        if not placement.guard:
            reason = f"nothing in the request or the results explains when {step.tool} is called"
            step = step.model_copy(update={"when": expr("open", reason)})
            self.procedure.flaw = reason
        elif self._is_out_of_turn(placement):
            self.procedure.flaw = f"nothing explains the order in which {step.tool} is called"
        elif len(times) < THIN <= len(self.examples) - len(times):
            expects = (expr("open", f"fewer than {THIN} examples called {step.tool}"),)
        elif unexplained:
            self.procedure.flaw = (
                f"nothing in the request or the results explains {step.tool}'s {unexplained[0]}"
            )
            misfits = {self.examples[table.rows[row].example] for row in placement.misfits}
            self.procedure.outliers = self.procedure.outliers or misfits
        placement.block.written = placement.written
        calls = [moves[0].call for moves in placement.moves.values()]
        tasks = [example.task for example in self.examples]
        limits = {
            "expects": expects,
            "records": records(table, sound, step, tasks, self._read_at_other_times(len(sound))),
            "amounts": amounts(calls),
            "most_seen": max(times.values()),
        }
        return step.model_copy(update=limits)

    def _was_refused(self, placement: Placement, row: int) -> bool:
        """Return whether the write failed, and the agent gave up."""
        [write, *_] = placement.moves[row]
        later = self.examples[placement.block.table.rows[row].example].moves[write.position + 1 :]
        return write.call.failed and not any(move.is_write for move in later)

    def _read_at_other_times(self, writes: int) -> set[str]:
        """Return the steps so far whose tool answered more often than a write was made."""
        calls = Counter(move.call.name for example in self.examples for move in example.moves)
        steps = (step for block in self.open for step in steps_in(block.nodes))
        return {step.name for step in steps if calls[step.tool] > writes}

    def _is_a_fluke(self, writers: Set[int]) -> bool:
        """Whether one task alone went without a write. Some guard would set any one task apart."""
        tasks = [(example.task, at in writers) for at, example in enumerate(self.examples)]
        return len({task for task, wrote in tasks if not wrote}) == 1 and bool(tasks[0][0])

    def _is_out_of_turn(self, placement: Placement) -> bool:
        """Order may be ignored only where the examples themselves show that it varies."""
        block = placement.block
        if block.over is not None:
            return bool(block.written) and not placement.keeps_order
        early = [
            m[0].position < max(block.written[row])
            for row, m in placement.moves.items()
            if row in block.written
        ]
        waiting = {
            row: [m for m in self.left[row] if self.sorts[m] == self.sorts[placement.moves[row][0]]]
            for row in placement.moves
        }
        return (len(early) >= THIN and sum(early) > 0.8 * len(early)) or self._unrolls(
            placement, waiting
        )

    def _close_down_to(self, depth: int) -> None:
        while len(self.open) > depth:
            body = self.open.pop()
            if body.unreached and not body.learn_until():
                item = body.table.item
                self.procedure.flaw = f"nothing explains when the loop over each {item} ends"
            self.open[-1].add_loop(body)

    def _name_for(self, tool: str) -> str:
        name = re.sub(r"\W", "_", tool)
        numbered = (f"{name}_{number}" for number in range(2, len(self.names) + 3))
        return name if name not in self.names else next(n for n in numbered if n not in self.names)
