"""Inducing one procedure from the examples of one kind of task.

The examples are worked through together, from their first calls on. At each turn the tool that
comes next is accounted for by a step, in the innermost place where its arguments and its guard
can be explained. A read that nothing explains is a stray, and is passed over.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from etude.dsl.phrases import listed
from etude.skills.pipeline import Loop, Step, steps_in
from etude.synth import costs
from etude.synth.examples import Example, Move
from etude.synth.procedure.blocks import Block
from etude.synth.procedure.placement import (
    Placement,
    UnplacedCalls,
    loop_guard,
    place_in_loop,
    place_read,
    place_write,
    unrolls,
)
from etude.synth.procedure.replies import learn_reply
from etude.synth.procedure.state import InductionState, Procedure
from etude.synth.procedure.steps import MIN_WRITERS, commit
from etude.synth.procedure.strays import looked_up_constants, omitted_checks, without_strays

MAX_STEPS = 60
MAX_LOOP_DEPTH = 3
MIN_CALLS_A_RUN = 1.4
"""A read that no guard explains is still a loop if runs made it this often, on average."""
UNGUARDED_COST = 99
"""Ranks a loop that no guard explains after any that has one."""


def induce(examples: Sequence[Example], with_reply: bool = True) -> Procedure:
    """Return the procedure that accounts for the examples' calls, or its flaw.

    Where a write is repeated there are two readings, and the likelier is tried first.
    """
    writes = [[move for move in example.moves if move.is_write] for example in examples]
    if all(
        len(made) == len(example.writes) for example, made in zip(examples, writes, strict=True)
    ):
        return _run(InductionState(examples, splits_writes=False), with_reply)
    # Taking two uses of a tool for one is a long search, and is usually in vain.
    has_several_uses = any(
        len({(move.call.name, *sorted(move.call.arguments)) for move in made}) > len(example.writes)
        for example, made in zip(examples, writes, strict=True)
    )
    readings = {}
    for splits_writes in (has_several_uses, not has_several_uses):
        readings[splits_writes] = _run(InductionState(examples, splits_writes), with_reply)
        if not readings[splits_writes].flaw:
            return readings[splits_writes]
    return readings[False]


def _run(state: InductionState, with_reply: bool) -> Procedure:
    """Return the procedure, adding steps greedily until no call is left or a flaw is found."""
    while any(state.remaining.values()) and not state.procedure.flaw:
        if len(state.names) >= MAX_STEPS:
            state.procedure.flaw = f"its runs do not fit in {MAX_STEPS} steps"
            break
        _account_for(state, _next_signature(state))
    state.close_down_to(1)
    root = state.blocks[0]
    state.procedure.steps = without_strays(root.nodes, state.writes | state.usual)
    state.procedure.flaw = state.procedure.flaw or _omission(state.procedure.steps, state.examples)
    if with_reply and not state.procedure.flaw:
        kept = {n.name if isinstance(n, Step) else n.each for n in state.procedure.steps}
        state.procedure.answer = learn_reply(root, state.examples, kept)
    return state.procedure


def _omission(steps: Sequence[Step | Loop], examples: Sequence[Example]) -> str | None:
    """Return what the steps must not do without, and lack, or None."""
    if not steps:
        return "its runs have no step in common"
    if tools := omitted_checks(steps, examples):
        return f"nothing explains the check that most runs made with {listed(tools, 'or')}"
    if tools := looked_up_constants(steps, examples):
        return f"only some runs used {listed(tools, 'or')} to look up what they all wrote"
    return None


def _next_signature(state: InductionState) -> str:
    """Return the signature that comes next somewhere, and least often waits behind another."""
    signatures = state.signatures
    heads = Counter(signatures[moves[0]] for moves in state.remaining.values() if moves)
    users = Counter(n for moves in state.remaining.values() for n in {signatures[m] for m in moves})
    writes = {signatures[m] for moves in state.remaining.values() for m in moves[:1] if m.is_write}
    signature = max(sorted(heads), key=lambda n: (heads[n] / users[n], n not in writes, heads[n]))
    # An example that has reads to make first must not count as one without this write.
    if signature not in writes:
        return signature
    for moves in state.remaining.values():
        write = next((move for move in moves if move.is_write), None)
        if write and signatures[write] == signature and write is not moves[0]:
            return signatures[moves[0]]
    return signature


def _account_for(state: InductionState, signature: str) -> None:
    """Add a step for a tool's next calls or, if they are reads that nothing explains, drop them."""
    waiting = {
        index: own
        for index, moves in state.remaining.items()
        if (own := [m for m in moves if state.signatures[m] == signature])
    }
    heads = {
        i: moves[0]
        for i, moves in state.remaining.items()
        if moves and state.signatures[moves[0]] == signature
    }
    name = state.name_for(next(iter(heads.values())).call.name)
    is_write = next(iter(heads.values())).is_write
    choose = _choose_write if is_write else _choose_read
    placement = choose(state, name, heads, waiting)
    if placement:
        commit(state, name, placement)
        return
    for index, move in heads.items():
        state.remaining[index].remove(move)
        state.strays.setdefault(signature, set()).add(index)
    if state.writes_are_fixed and len(state.strays[signature]) >= len(state.examples) / 2:
        # With no write that depends on the task, the unexplained reads were the real work.
        state.procedure.is_hopeless = True
        state.procedure.flaw = (
            f"nothing in the request or the results explains the arguments of {signature}"
        )


def _choose_write(
    state: InductionState, name: str, heads: dict[int, Move], waiting: UnplacedCalls
) -> Placement:
    """Return the best placement of a write: in a loop, in a search, or as a single step.

    `heads` has each example's next call, if it is of this tool, and `waiting` has all that are
    left.
    """

    @cache
    def looped(depth: int) -> list[Placement]:
        """With this many blocks open."""
        repeated = any(len(moves) > 1 for moves in waiting.values())
        # A write that no task makes twice is for one chosen item, unless it has company.
        goes_on = any(s.name in state.writes for b in state.blocks[1:] for s in steps_in(b.nodes))
        tried = _loop_placements(state, name, waiting, new=repeated) if repeated or goes_on else ()
        return [option for option in tried if (goes_on or option.repeats) and option.takes(heads)]

    # A fixed number of calls, on some of a list's items, is likelier a step for each.
    is_fixed = len(waiting) == len(state.examples) and len(set(map(len, waiting.values()))) == 1
    explained = [
        option for option in looped(len(state.blocks)) if option.is_explained and option.keeps_order
    ]
    best = max(explained, key=lambda option: option.size, default=None)
    never_varies = len({tuple(m.call.key for m in moves) for moves in waiting.values()}) == 1
    if best and not (is_fixed and (never_varies or (best.guard and best.guard.term is not True))):
        return best
    state.close_down_to(1)
    if state.splits_writes and not is_fixed and (search := _search_loop(state, name, waiting)):
        return search
    anywhere = {index: moves[0] for index, moves in waiting.items()}  # made in either order
    singles = [place_write(state.blocks[0], heads)]
    if anywhere != heads:
        singles.append(place_write(state.blocks[0], anywhere))
    explained = [
        option for option in singles if option.is_explained and not unrolls(option, waiting)
    ]
    if explained:
        return min(explained, key=lambda option: option.guard.cost if option.guard else 0)
    if loop := max(
        looped(len(state.blocks)),
        key=lambda option: (option.is_explained, option.size),
        default=None,
    ):
        return loop
    return singles[0]


def _search_loop(state: InductionState, name: str, waiting: UnplacedCalls) -> Placement | None:
    """Return a loop that tries the items of a list in turn until one will do, or None."""
    total = sum(map(len, waiting.values()))
    if total <= len(waiting):
        return None
    tried = _loop_placements(state, name, waiting, new=True, stops_early=True)
    explained = [
        option
        for option in tried
        if option.is_explained and option.keeps_order and option.size == total
    ]
    needed = [option for option in explained if option.block.when is not None]
    return min(needed, key=lambda option: option.guard.cost if option.guard else 0, default=None)


def _choose_read(
    state: InductionState, name: str, heads: dict[int, Move], waiting: UnplacedCalls
) -> Placement | None:
    """Return the best placement of a read, in a loop or as a single step, or None for a stray."""
    total = sum(map(len, waiting.values()))
    looped = _loop_placements(state, name, waiting, new=total > len(waiting))
    loop = min(
        (option for option in looped if option.takes(heads)),
        key=lambda option: (
            -round(option.size / total, 1),
            option.guard.cost if option.guard else UNGUARDED_COST,
        ),
        default=None,
    )
    if loop and loop.repeats and (loop.guard or loop.size >= MIN_CALLS_A_RUN * len(waiting)):
        return loop
    soon = {i: own for i, moves in waiting.items() if (own := _before_next_write(state, i, moves))}
    first = {index: moves[0] for index, moves in soon.items()}
    single = place_read(state.blocks[0], name, first, {index: waiting[index] for index in soon})
    if single is None and len(state.blocks) > 1 and _follow_the_loop(state, heads):
        state.close_down_to(1)  # it may need what the loop has read
        return _choose_read(state, name, heads, waiting)
    if single and (single.guard or len(single.moves) >= len(state.examples) / 2):
        return single
    return loop if loop and (loop.guard or loop.repeats) else None


def _follow_the_loop(state: InductionState, heads: dict[int, Move]) -> bool:
    """Return whether these calls came after all that is accounted for, as strays seldom all do."""
    return len(heads) >= MIN_WRITERS and all(
        all(move in state.remaining[index] for move in state.examples[index].moves[head.position :])
        for index, head in heads.items()
    )


def _before_next_write(state: InductionState, index: int, moves: Sequence[Move]) -> list[Move]:
    write = next((move.position for move in state.remaining[index] if move.is_write), None)
    return [move for move in moves if write is None or move.position < write]


def _loop_placements(
    state: InductionState, name: str, waiting: UnplacedCalls, new: bool, stops_early: bool = False
) -> Iterator[Placement]:
    """Yield placements inside each open loop, then in a new loop over any list known there."""
    for depth, block in reversed(list(enumerate(state.blocks))):
        if depth and (placement := place_in_loop(block, name, waiting)):
            yield placement
        if not new or depth >= MAX_LOOP_DEPTH:
            continue
        for collection in block.table.own_lists:
            if collection.cost < costs.MAX_LIST:
                item = state.name_for(block.table.name_for(collection.term))
                body = Block(block.table.items(collection, item, fresh=True), collection.term)
                if placement := place_in_loop(body, name, waiting, stops_early):
                    body.when = loop_guard(block, body, placement)
                    yield placement
