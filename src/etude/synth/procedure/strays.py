"""Dropping the reads that an agent only sometimes made, and that nothing depends on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from etude.dsl.functions import occurs
from etude.dsl.terms import walk
from etude.episodes.results import data_in
from etude.runtime.checks import leaves
from etude.skills.pipeline import Loop, Step, steps_in
from etude.synth.examples import Example, Move
from etude.text.values import is_distinctive

USUAL = 0.6
"""A read that this share of runs made is kept, though nothing uses it: it may be a check."""


def without_strays(nodes: Sequence[Step | Loop], wanted: set[str]) -> tuple[Step | Loop, ...]:
    """Return the `wanted` steps and those that they depend on, by dead code elimination."""
    return _kept(nodes, set(wanted))


def omitted_checks(nodes: Sequence[Step | Loop], examples: Sequence[Example]) -> list[str]:
    """Return the tools that the steps lack, if most runs made a check with one before writing."""
    tools = {step.tool for step in steps_in(nodes)}
    checks = [
        {move.call.name for move in _checks_in(example)} - tools
        for example in examples
        if example.writes
    ]
    are_usual = bool(checks) and sum(map(bool, checks)) >= USUAL * len(checks)
    return sorted(set().union(*checks)) if are_usual else []


def looked_up_constants(nodes: Sequence[Step | Loop], examples: Sequence[Example]) -> list[str]:
    """Return the tools that the steps lack, and whose every answer gave a write's constant.

    Some runs looked the value up, as one does who is on call, so it may change.
    """
    tools = {step.tool for step in steps_in(nodes)}
    arguments = (value for step in steps_in(nodes) for value in step.arguments.values())
    constants = {value for value in arguments if is_distinctive(value)}
    if not constants:
        return []
    gave: defaultdict[str, list[bool]] = defaultdict(list)
    for move in (move for example in examples for move in example.moves):
        if move.call.name not in tools and not move.call.failed and not move.writes_before:
            data = data_in(move.call.result or "")
            found = (value for value in constants if not occurs(value, move.call.arguments))
            gave[move.call.name].append(any(occurs(value, data) for value in found))
    return sorted(tool for tool, answers in gave.items() if len(answers) > 1 and all(answers))


def _checks_in(example: Example) -> Iterator[Move]:
    """Yield the reads that asked about the subject of a later write, and gave it no value."""
    for move in example.moves:
        later = (other for other in example.moves[move.position :] if other.is_write)
        given = (value for write in later for _, value in leaves(write.call.arguments))
        written = [value for value in given if is_distinctive(value)]
        if move.is_write or move.call.failed or not (move.call.result or "").strip():
            continue
        asked = [value for value in written if occurs(value, move.call.arguments)]
        found = (value for value in written if occurs(value, data_in(move.call.result or "")))
        if asked and all(value in asked for value in found):
            yield move


def _kept(nodes: Sequence[Step | Loop], wanted: set[str]) -> tuple[Step | Loop, ...]:
    """Return the wanted nodes, from the last back, adding to `wanted` what each refers to."""
    kept: list[Step | Loop] = []
    for node in reversed(nodes):
        if isinstance(node, Loop):
            node = node.model_copy(update={"steps": _kept(node.steps, wanted)})
        if (node.steps or node.each in wanted) if isinstance(node, Loop) else node.name in wanted:
            kept.append(node)
            for part in (part for term in node.terms for part in walk(term)):
                # After a loop, its steps are reached as the fields of its rounds.
                if part.op in ("result", "error", "pages", "rounds", "get"):
                    wanted.add(str(part.args[-1]))
    return tuple(reversed(kept))
