"""Ways to account for a tool's calls: as one step, or as a step for each item of a list."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from etude.dsl.functions import OMITTED, Value
from etude.dsl.terms import PICKS, Term, expr, is_op, walk
from etude.episodes.episode import Call
from etude.match.slots import is_prose
from etude.skills.pipeline import Again
from etude.synth.arguments.alignment import align
from etude.synth.arguments.search import MAX_CASES, best_guess, explain
from etude.synth.arguments.selections import remember_choices
from etude.synth.arguments.targets import UNEXPLAINED
from etude.synth.arguments.times import may_name_the_present
from etude.synth.costs import CATEGORY, MARGIN, MIN_TASKS_SHARING, Explanation
from etude.synth.examples import Move
from etude.synth.guards import learn_guard
from etude.synth.procedure.blocks import Block, in_order, sort_key
from etude.synth.procedure.repeats import learn_repetition
from etude.synth.values.column import MISSING
from etude.synth.values.table import value_in
from etude.text.tokens import fold

UnplacedCalls = Mapping[int, Sequence[Move]]
"""The calls of one tool that no step accounts for yet, by example."""

MAX_HEADS_A_CALL = 3
"""A placement must account for one in this many of the calls that come next."""

COMPOSED = expr("composed", "a model wrote it in its own words, and it has no template")


@dataclass
class Placement:
    """A candidate step: its block, the calls that it accounts for, its arguments and its guard."""

    block: Block
    moves: dict[int, list[Move]]
    """By row: the call, and any further pages."""
    arguments: dict[str, Term]
    guard: Explanation | None = None
    again: Again | None = None
    misfits: set[int] = field(default_factory=set)
    """The rows that the best explanation of an argument does not fit."""

    @property
    def size(self) -> int:
        return sum(map(len, self.moves.values()))

    @property
    def repeats(self) -> bool:
        """Whether some task made this call for more than one item."""
        return len({self.block.table.rows[row].example for row in self.moves}) < len(self.moves)

    @property
    def keeps_order(self) -> bool:
        return in_order(self.block.table, self.written, self.block.ranks)

    @property
    def written(self) -> dict[int, list[int]]:
        """The block's writes, with this one after them."""
        own = {row: [moves[0].position] for row, moves in self.moves.items()}
        return {
            row: self.block.written.get(row, []) + own.get(row, [])
            for row in {*own, *self.block.written}
        }

    def takes(self, heads: Mapping[int, Move]) -> bool:
        """Return whether it accounts for a fair share of the calls that come next."""
        rows = self.block.table.rows
        taken = {(rows[row].example, m.position) for row in self.moves for m in self.moves[row]}
        count = sum((index, move.position) in taken for index, move in heads.items())
        return MAX_HEADS_A_CALL * count >= len(heads)

    @property
    def is_explained(self) -> bool:
        return self.guard is not None and UNEXPLAINED not in self.arguments.values()


def place_write(block: Block, first: Mapping[int, Move]) -> Placement:
    """Return a step for one write in each of some rows. Every one of them must be explained."""
    placement = Placement(block, {row: [move] for row, move in first.items()}, {})
    with block.table.provisionally():
        for name in _argument_names(first):
            targets = {row: move.call.arguments.get(name, OMITTED) for row, move in first.items()}
            targets = _in_one_case(block, targets)
            placement.arguments[name] = explain(block.table, targets, name)
            if may_name_the_present(placement.arguments[name], block.table, targets, name):
                placement.arguments[name] = UNEXPLAINED
            if placement.arguments[name] is UNEXPLAINED:
                placement.arguments[name] = _left_to_a_model(block, targets)
            remember_choices(block.table, placement.arguments[name])
            if placement.arguments[name] is UNEXPLAINED and not placement.misfits:
                placement.misfits = (
                    first.keys() - best_guess(block.table, targets, name, quickly=True)[1]
                )
        placement.guard = block.guard_for(list(first))
    return placement


def _left_to_a_model(block: Block, targets: dict[int, Value]) -> Term:
    """Return how to do without an argument that the agent wrote in its own words, if it is one."""
    given = [value for value in targets.values() if value is not OMITTED]
    texts = [value for value in given if isinstance(value, str)]
    is_composed = len(texts) == len(given) and 2 * len(set(texts)) > len(texts)
    is_composed = is_composed and 2 * sum(map(is_prose, texts)) > len(texts)
    if len(given) < len(targets) and (is_composed or not any(given)):
        # Given in just the runs of one sort, it means something.
        having = [row for row in targets if targets[row] is not OMITTED]
        rule = learn_guard(block.table, having, sorted(targets.keys() - having))
        is_by_rule = rule and rule.cost <= CATEGORY + MARGIN and len(having) >= MIN_TASKS_SHARING
        return COMPOSED if is_composed and is_by_rule else expr("omit")
    return COMPOSED if is_composed else UNEXPLAINED


def place_read(
    block: Block, name: str, first: Mapping[int, Move], waiting: UnplacedCalls
) -> Placement | None:
    """Return a step for one read in each of some rows, or None if it explains under half of them.

    Stray calls, and calls in another order, are passed over.
    """
    best: Placement | None = None
    for strict in (False, True):
        arguments = _read_arguments(block, first, strict)
        moves = _matching(block, arguments, waiting) if arguments is not None else {}
        if arguments is not None and len(moves) > (len(best.moves) if best else 0):
            best = Placement(block, {row: [move] for row, move in moves.items()}, arguments)
        if best and len(best.moves) >= len(first):
            break
    if not best or len(best.moves) < len(first) / 2:
        return None
    chains = _chains(best, waiting)
    calls = {row: [move.call for move in chain] for row, chain in chains.items()}
    again = learn_repetition(block.table, name, calls)
    # A second read for another value of the request is no further page.
    if again and not any(is_op(term, "slot") for term in again.arguments.values()):
        best.moves, best.again = chains, again
    best.guard = block.guard_for(list(best.moves))
    return best


def place_in_loop(
    block: Block, name: str, waiting: UnplacedCalls, stops_early: bool = False
) -> Placement | None:
    """Return a step in a loop's body, by aligning the calls with the list's items, or None."""
    owners = [row.example for row in block.table.rows]
    arguments = {
        example: [move.call.arguments for move in moves] for example, moves in waiting.items()
    }
    paired = align(block.table, owners, arguments)
    first = {row: waiting[owners[row]][position] for row, position in paired.items()}
    if block.unreached and not first:
        return _place_look(block, waiting)
    if not first or len({owners[row] for row in first}) < len(waiting) / 2:
        return None
    if next(iter(first.values())).is_write:
        if stops_early:
            last = {block.table.rows[row].parent: row for row in first}
            rows = enumerate(block.table.rows)
            block.unreached = {index for index, row in rows if index > last.get(row.parent, -1)}
        placement = place_write(block, first)
        if (
            not block.nodes
            and not placement.keeps_order
            and (order := sort_key(block.table, placement.written))
        ):
            key, downwards, block.ranks = order
            block.over = expr("sorted", block.over, block.table.item, key, downwards)
        return placement
    return place_read(block, name, first, waiting)


def _place_look(block: Block, waiting: UnplacedCalls) -> Placement | None:
    """Return a step for a read that names no item, and shows what the round's write did."""
    looks = {
        row: move
        for row, positions in block.written.items()
        for move in waiting.get(block.table.rows[row].example, ())
        if move.position == positions[-1] + 1 and not move.is_write
    }
    if len(looks) < len(block.written):
        return None
    arguments = _read_arguments(block, looks, strict=True)
    if arguments is None:
        return None
    moves = {row: [move] for row, move in looks.items()}
    return Placement(block, moves, arguments, block.guard_for(list(looks)))


def loop_guard(outer: Block, body: Block, placement: Placement) -> Term:
    """Return the condition for entering a loop: that its list exists.

    Its steps' own guards do the rest. A search is not begun where there is no need, and None means
    that nothing tells when that is.
    """
    entered = sorted({body.table.rows[row].parent for row in placement.moves})
    if body.unreached:
        needed = outer.guard_for(entered)
        return needed and needed.term
    lacking = [i for i, row in enumerate(outer.table.rows) if value_in(body.over, row) is MISSING]
    guard = outer.guard_for(entered, lacking)
    return guard.term if guard else expr("present", body.over)


def _argument_names(moves: Mapping[int, Move]) -> list[str]:
    return list(dict.fromkeys(name for move in moves.values() for name in move.call.arguments))


def _read_arguments(
    block: Block, first: Mapping[int, Move], strict: bool
) -> dict[str, Term] | None:
    """Return a term for each argument of a read, or None.

    Unless `strict`, it may fit only some rows.
    """
    rows = list(first)
    arguments = {}
    for name in _argument_names(first):
        targets = {row: first[row].call.arguments.get(name, OMITTED) for row in rows}
        targets = _in_one_case(block, targets)
        term = explain(block.table, targets, name, cases=MAX_CASES if strict else 1)
        if term is UNEXPLAINED and not strict:
            term, rows = best_guess(block.table, targets, name)
        if term is UNEXPLAINED:
            return None
        if term != expr("omit"):
            arguments[name] = term
    return arguments


def _in_one_case(block: Block, targets: dict[int, Value]) -> dict[int, Value]:
    """Return the targets, spelled as the slot is wherever their case makes no difference.

    A tool that got a slot now as it stood, and now in another case, does not mind its case.
    """
    for slot in block.table.slots:
        pairs = {row: (str(slot.values[row]), value) for row, value in targets.items()}
        alike = [row for row, (a, b) in pairs.items() if isinstance(b, str) and fold(a) == fold(b)]
        cases = (str.title, str.upper, str.lower)
        has_a_rule = any(all(to(pairs[row][0]) == targets[row] for row in alike) for to in cases)
        if not has_a_rule and any(a == b for a, b in pairs.values()):
            targets = targets | {row: slot.values[row] for row in alike}
    return targets


def _matching(block: Block, arguments: dict[str, Term], waiting: UnplacedCalls) -> dict[int, Move]:
    """Return by row the call that these arguments give, where the agent made that very call."""
    found = {}
    taken: Counter[tuple[int, str]] = Counter()
    for index, row in enumerate(block.table.rows):
        moves = waiting.get(row.example, ())
        values = {name: value_in(term, row) for name, term in arguments.items()}
        if not moves or any(value is MISSING for value in values.values()):
            continue
        given = {name: value for name, value in values.items() if value is not OMITTED}
        call = Call.model_construct(name=moves[0].call.name, arguments=given)
        key = call.key
        same = [move for move in moves if move.call.key == key]
        if same := same or [move for move in moves if _folded(move.call) == _folded(call)]:
            # Two items that need the same read may share one call.
            found[index] = same[min(taken[row.example, key], len(same) - 1)]
            taken[row.example, key] += 1
    return found


def _folded(call: Call) -> dict[str, Value]:
    return {k: fold(v) if isinstance(v, str) else v for k, v in call.arguments.items()}


def _chains(placement: Placement, waiting: UnplacedCalls) -> dict[int, list[Move]]:
    """Return by row the placed call, and the later calls that may be its further pages or polls."""
    rows = placement.block.table.rows
    starts = {(rows[row].example, moves[0].position) for row, moves in placement.moves.items()}
    chains = {}
    for row, (first, *_) in placement.moves.items():
        chains[row] = [first]
        for move in waiting[rows[row].example]:
            if move.position > first.position:
                # The same read after a write is a new look, and not a wait.
                is_new_look = (
                    move.writes_before != first.writes_before and move.call.key == first.call.key
                )
                if is_new_look or (rows[row].example, move.position) in starts:
                    break
                chains[row].append(move)
    return chains


def unrolls(single: Placement, waiting: UnplacedCalls) -> bool:
    """Return whether a single step takes "the first" of what is really a list of calls.

    That would fit only lists as short as these.
    """
    picks = (part for term in single.arguments.values() for part in walk(term))
    by_place = any(part.op in PICKS and part.op != "only" for part in picks)
    return by_place and len(set(map(len, waiting.values()))) > 1
