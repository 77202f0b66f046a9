"""Step 3: goals compete, the winners are broken down, and each channel does its work."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from pydantic import BaseModel

from etude.llm.questions import Question
from etude.memory.reconcile import fingerprint
from etude.strategies.checks import FACTS, VARIABLE, ready, variables_of
from etude.strategies.conditions import measured
from etude.strategies.index import IndexedStrategy
from etude.strategies.inheritance import steps_in, ways_to
from etude.strategies.motivation import Motivation
from etude.strategies.selector import authority
from etude.strategies.turn import AdvisorTurn
from etude.text.clauses import contradict
from etude.tools.effects import Work

MAX_LEARNED_STANDING = 8
MAX_THOUGHT = 500  # characters

_contradict = lru_cache(maxsize=16_384)(contradict)


class Thought(BaseModel):
    answer: str


@dataclass
class GoalStep:
    entry: IndexedStrategy
    depth: int = 0
    known: list[str] = field(default_factory=list)
    """For a thinking step: its answer, or the facts that bear on it."""
    request: str = ""
    """For a building step."""


def dispatch(turn: AdvisorTurn, entries: Sequence[IndexedStrategy]) -> Work[list[GoalStep]]:
    """Return the steps in the order of a prompt: each strategy, then those that break it down."""
    steps: list[GoalStep] = []
    turn.standing = yield from ready(turn, _standing(turn))
    for entry in _winners(turn, entries):
        yield from _take_up(turn, steps, entry, 0, turn.motivation(entry))
    for entry in turn.standing:
        if not _is_overruled(turn, entry, steps):
            steps.append(GoalStep(entry))
    for step in steps:
        if step.entry.strategy.channel == "thinking":
            step.known = yield from _think(turn, step.entry, steps)
        elif step.entry.strategy.channel == "building":
            step.request = _request(turn, step.entry)
    return steps


def _winners(turn: AdvisorTurn, entries: Sequence[IndexedStrategy]) -> list[IndexedStrategy]:
    """Return the entries in order, without the goals that lose to one of a higher priority.

    Goals of equal priority are all taken up, since nobody has said which matters more.
    """
    ranked = turn.selector.ranked(entries)
    goals = [entry for entry in ranked if entry.is_goal]
    losers = [goal for goal in goals if goal.priority < goals[0].priority]
    for loser in losers:
        turn.rule(loser, "lost", f"{goals[0].name} has a higher priority")
    return [entry for entry in ranked if entry not in losers]


def _take_up(
    turn: AdvisorTurn,
    steps: list[GoalStep],
    entry: IndexedStrategy,
    depth: int,
    motivation: Motivation,
) -> Work[None]:
    strategy = entry.strategy
    if any(step.entry is entry for step in steps) or _is_overruled(turn, entry, steps):
        return
    if len(steps) >= motivation.shown:
        turn.rule(entry, "lost", f"a prompt holds {motivation.shown} at this motivation")
        return
    if strategy.kind != "parent":
        steps.append(GoalStep(entry, depth))
    if strategy.kind != "parent" and depth < motivation.depth:
        for action in steps_in(strategy.do):
            yield from _bring_ways(turn, steps, action, depth + 1, motivation)
    if strategy.kind != "goal" and not depth:  # the message itself named this goal
        yield from _bring_ways(turn, steps, strategy.when, 0, motivation)


def _bring_ways(
    turn: AdvisorTurn,
    steps: list[GoalStep],
    goal: str,
    depth: int,
    motivation: Motivation,
) -> Work[None]:
    ways = ways_to(goal, turn.index, turn.labels, motivation.generations)
    for link in ways.cycles:
        turn.rule(link, "dropped", "it closes a cycle of goals, so it is not followed")
    taken = {step.entry.name for step in steps}
    settled = {n for n, r in turn.rulings.items() if r.outcome != "not triggered"}
    new = [(e, its_goal) for e, its_goal in ways.found if e.name not in taken | settled]
    for place, (entry, its_goal) in enumerate(new):
        if place < motivation.breadth:
            inherited = f', which "{goal}" is a case of' if its_goal != goal else ""
            turn.rule(entry, "active", f'it is a way to "{its_goal}"{inherited}')
        else:
            turn.rule(entry, "lost", f'{motivation.breadth} ways to "{goal}" come before it')
    for entry in (yield from ready(turn, [entry for entry, _ in new[: motivation.breadth]])):
        yield from _take_up(turn, steps, entry, depth, motivation)


def _standing(turn: AdvisorTurn) -> list[IndexedStrategy]:
    rules, left_out = turn.selector.standing(MAX_LEARNED_STANDING, turn.recent.message)
    for entry in left_out[:MAX_LEARNED_STANDING]:
        turn.rule(entry, "lost", f"a prompt holds {MAX_LEARNED_STANDING} learned standing rules")
    for entry in rules:
        turn.rule(entry, "active", "it always applies")
    return rules


def _is_overruled(turn: AdvisorTurn, entry: IndexedStrategy, steps: Sequence[GoalStep]) -> bool:
    """Return whether an earlier step, or a standing rule of more authority, contradicts it."""
    firmer = [rule for rule in turn.standing if authority(rule) < authority(entry)]
    for other in (*firmer, *(step.entry for step in steps)):
        # Every pair of standing rules comes here, and few have a word in common.
        is_related = not other.action_words.isdisjoint(entry.action_words)
        if is_related and _contradict(other.strategy.do, entry.strategy.do):
            turn.rule(entry, "lost", f"it contradicts {other.name}, which takes precedence")
            return True
    return False


def _think(turn: AdvisorTurn, entry: IndexedStrategy, steps: Sequence[GoalStep]) -> Work[list[str]]:
    """Return a thinking step's answer, or else the facts that bear on it.

    A stored answer is used only for the message that it was worked out for.
    """
    task, message = entry.strategy.do, " ".join(turn.recent.message.split())
    question = f'{task} (on "{message[:200]}"):'
    found = turn.facts.search(question, FACTS, turn.scope, turn.conversation)
    for fact in found:
        if fact.author == "agent" and fingerprint(fact.quote) == fingerprint(question):
            return [fact.text.removeprefix(fact.quote).strip()]
    facts = [fact.dated for fact in found if fact.author != "agent"]
    known = [*(fact.dated for fact in found), *(line for step in steps for line in step.known)]
    data = {"known": "\n".join(known), "messages": "\n".join(turn.recent.said[2::-1]), "step": task}
    asked = Question("think", "agent", {k: v for k, v in data.items() if v}, Thought, None, 200)
    thought = yield from turn.ask(asked)
    if not (answer := " ".join(thought.answer.split())[:MAX_THOUGHT] if thought else ""):
        return facts
    if turn.conversation is not None:
        turn.facts.conclude(question, answer, turn.scope, turn.conversation)
    return [answer]


def _request(turn: AdvisorTurn, entry: IndexedStrategy) -> str:
    values = {variable: turn.state.values[variable] for variable in variables_of(entry)}
    request = VARIABLE.sub(lambda found: f'"{values[found[0]]}"', entry.strategy.do)
    lengths = (measured(claim, turn.recent.draft) for claim in entry.strategy.conditions)
    places = [length[1] for length in lengths if length and length[0]]
    return f"{request} ({'; '.join(places)})" if places else request
