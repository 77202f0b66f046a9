"""Turning a placement into a step: its guard, its retries and, for a write, its preconditions."""

from collections import Counter
from collections.abc import Set

from etude.dsl.terms import expr
from etude.runtime.checks import error_of
from etude.skills.pipeline import Step, steps_in
from etude.synth import costs
from etude.synth.arguments.selections import remember_choices
from etude.synth.arguments.targets import UNEXPLAINED
from etude.synth.costs import Explanation
from etude.synth.preconditions.bounds import amount_ranges
from etude.synth.preconditions.expectations import expectations
from etude.synth.preconditions.observations import ObservedWrite
from etude.synth.preconditions.records import record_shapes
from etude.synth.procedure.placement import Placement, unrolls
from etude.synth.procedure.state import InductionState
from etude.synth.procedure.strays import USUAL

MIN_USES_OF_A_GUARD = 5
MIN_WRITERS = 3
"""A write that fewer examples made is known, but handed back."""
MAX_OUT_OF_TURN = 0.8
"""A write that came before an earlier step's in more of the runs is in the wrong place."""


def commit(state: InductionState, name: str, placement: Placement) -> None:
    """Add a placement's step to its block, and strike its calls from those that remain."""
    block, rows = placement.block, placement.block.table.rows
    if not any(block is other for other in state.blocks):
        depth = next(i for i, other in enumerate(state.blocks) if other.table is block.table.outer)
        state.close_down_to(depth + 1)
        state.blocks.append(block)
        state.names.add(block.table.item)
    state.close_down_to(next(i for i, other in enumerate(state.blocks) if other is block) + 1)
    step = _step_for(state, name, placement)
    state.names.add(name)
    block.add_step(step, {row: [m.call for m in ms] for row, ms in placement.moves.items()})
    for row, moves in placement.moves.items():
        example = rows[row].example
        state.remaining[example] = [move for move in state.remaining[example] if move not in moves]


def _step_for(state: InductionState, name: str, placement: Placement) -> Step:
    """Return a placement's step.

    For a read, also note whether it is kept though nothing uses it.
    """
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
        return _as_write(state, step, placement)
    guard = placement.guard
    if guard and (guard.term is True or _is_a_plain_rule(guard, len(placement.moves))):
        state.usual.add(name)
    elif len(placement.moves) >= USUAL * len(block.table.rows):
        state.usual.add(name)
        if guard and block.over is None:  # Some intricate guard fits any few lapses
            step = step.model_copy(update={"when": True})
    if not guard and block.over is None:
        skipped = state.remaining.keys() - placement.moves.keys()
        state.procedure.outliers.update(state.examples[index] for index in skipped)
    if not guard and block.over is not None:
        block.table.cut_short.add(expr("rounds", block.table.item))
    return step.model_copy(
        update={
            "again": placement.again,
            "retries": max(len(move.retried) for move in moves),
            "retry_on": tuple(sorted({error for move in moves for error in move.retried})),
        }
    )


def _as_write(state: InductionState, step: Step, placement: Placement) -> Step:
    """Return the step with its preconditions, and record as a flaw whatever is unexplained."""
    table, rows = placement.block.table, list(placement.moves)
    times = Counter(table.rows[row].example for row in rows)
    state.writes.add(step.name)
    unexplained = [name for name, term in step.arguments.items() if term is UNEXPLAINED]
    for term in step.arguments.values():
        remember_choices(table, term)
    accepted = [row for row in rows if not _was_refused(state, placement, row)] or rows
    expects = expectations(ObservedWrite(table, accepted, step.when, list(step.arguments.values())))
    if placement.guard and placement.block.over is None and _is_a_fluke(state, times.keys()):
        placement.guard = None
    fewest = min(len(rows), len(table.rows) - len(rows))
    if placement.guard and not placement.guard.is_shown_by(fewest):
        placement.guard = None
    if not placement.guard:
        reason = f"nothing in the request or the results explains when {step.tool} is called"
        step = step.model_copy(update={"when": expr("open", reason)})
        state.procedure.flaw = reason
    elif _is_out_of_turn(state, placement):
        state.procedure.flaw = f"nothing explains the order in which {step.tool} is called"
    elif len(times) < MIN_WRITERS <= len(state.examples) - len(times):
        expects = (expr("open", f"fewer than {MIN_WRITERS} examples called {step.tool}"),)
    elif unexplained:
        state.procedure.flaw = (
            f"nothing in the request or the results explains {step.tool}'s {unexplained[0]}"
        )
        misfits = {state.examples[table.rows[row].example] for row in placement.misfits}
        state.procedure.outliers = state.procedure.outliers or misfits
    placement.block.written = placement.written
    calls = [moves[0].call for moves in placement.moves.values()]
    tasks = [example.task for example in state.examples]
    limits = {
        "expects": expects,
        "records": record_shapes(
            table, accepted, step, tasks, _read_at_other_times(state, len(accepted))
        ),
        "amounts": amount_ranges(calls),
        "most_seen": max(times.values()),
    }
    return step.model_copy(update=limits)


def _was_refused(state: InductionState, placement: Placement, row: int) -> bool:
    """Return whether the write failed, and the agent gave up."""
    [write, *_] = placement.moves[row]
    later = state.examples[placement.block.table.rows[row].example].moves[write.position + 1 :]
    return write.call.failed and not any(move.is_write for move in later)


def _read_at_other_times(state: InductionState, writes: int) -> set[str]:
    """Return the steps so far whose tool answered more often than a write was made."""
    calls = Counter(move.call.name for example in state.examples for move in example.moves)
    steps = (step for block in state.blocks for step in steps_in(block.nodes))
    return {step.name for step in steps if calls[step.tool] > writes}


def _is_a_fluke(state: InductionState, writers: Set[int]) -> bool:
    """Return whether one task alone went without a write.

    Some guard would set any one task apart.
    """
    tasks = [(example.task, at in writers) for at, example in enumerate(state.examples)]
    has_tasks = bool(state.examples[0].task)  # A sketch's examples are not marked with theirs
    return has_tasks and len({task for task, wrote in tasks if not wrote}) == 1


def _is_out_of_turn(state: InductionState, placement: Placement) -> bool:
    """Return whether the step would make its write in another order than the examples did.

    Order may be ignored only where the examples themselves show that it varies.
    """
    block = placement.block
    if block.over is not None:
        return bool(block.written) and not placement.keeps_order
    early = [
        m[0].position < max(block.written[row])
        for row, m in placement.moves.items()
        if row in block.written
    ]
    if len(early) >= MIN_WRITERS and sum(early) > MAX_OUT_OF_TURN * len(early):
        return True
    waiting = {}
    for row, moves in placement.moves.items():
        purpose = state.signatures[moves[0]]
        waiting[row] = [move for move in state.remaining[row] if state.signatures[move] == purpose]
    return unrolls(placement, waiting)


def _is_a_plain_rule(guard: Explanation, uses: int) -> bool:
    return guard.cost <= costs.MAX_PLAIN_CONDITION and uses >= MIN_USES_OF_A_GUARD
