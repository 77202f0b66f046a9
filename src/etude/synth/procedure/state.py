"""The state of an induction: the blocks built so far, and the calls left to account for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from etude.dsl.terms import Expr, Term, expr
from etude.match.fields import fields_of
from etude.runtime.conversation import bindings_for, without_slots
from etude.skills.pipeline import Loop, Step
from etude.synth import costs
from etude.synth.examples import Example, call_signature
from etude.synth.names import unused_name
from etude.synth.procedure.blocks import Block
from etude.synth.values.table import Row, Table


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


class InductionState:
    def __init__(self, examples: Sequence[Example], splits_writes: bool) -> None:
        """Start with no steps.

        With `splits_writes`, one tool's writes may be several steps, and a loop may stop early.
        """
        self.examples, self.splits_writes = examples, splits_writes
        self.signatures = {
            move: call_signature(example, move)
            if splits_writes and move.is_write
            else move.call.name
            for example in examples
            for move in example.moves
        }
        table = Table([Row(index, _bindings_of(e)) for index, e in enumerate(examples)])
        for slot in dict.fromkeys(name for example in examples for name in example.slots):
            table.add(expr("slot", slot))
        table.add(expr("get", expr("said"), 0), cost=costs.CONTEXT)
        table.add(expr("today"), cost=costs.CONTEXT)
        self.blocks = [Block(table)]
        """The task, and the loops that a next step could still join, from the outside in."""
        self.remaining = {index: list(example.moves) for index, example in enumerate(examples)}
        """By example, the calls that no step accounts for yet."""
        self.names: set[str] = set()
        """Those of the steps and the loops' items so far."""
        self.writes: set[str] = set()
        """The names of the steps that write."""
        self.usual: set[str] = set()
        """The names of the reads that are kept even if nothing uses their results."""
        self.strays: dict[str, set[int]] = {}
        """By tool, the examples in which a call of it was passed over."""
        written = {m.call.key for example in examples for m in example.moves if m.is_write}
        self.writes_are_fixed = len(written) <= len({tool for e in examples for tool in e.writes})
        self.procedure = Procedure()

    def close_down_to(self, depth: int) -> None:
        """Finish the innermost loops, until only so many blocks are open."""
        while len(self.blocks) > depth:
            body = self.blocks.pop()
            if body.unreached and not body.learn_until():
                item = body.table.item
                self.procedure.flaw = f"nothing explains when the loop over each {item} ends"
            self.blocks[-1].add_loop(body)

    def name_for(self, tool: str) -> str:
        """Return an unused name for a step or a loop's item."""
        return unused_name(re.sub(r"\W", "_", tool), self.names)


def _bindings_of(example: Example) -> dict[Expr, object]:
    places = [(span.start, span.end) for span in example.spans]
    wording = "" if fields_of(example.request) else without_slots(example.request, places)
    return bindings_for(example.slots, wording, example.episode.turns, example.today)
