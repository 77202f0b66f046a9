"""Advice for one turn: the three steps, and what the turn itself teaches."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from etude.episodes.episode import Scope, Turn
from etude.errors import EtudeError
from etude.lifecycle.occasions import at_turn
from etude.llm.models import ModelError, Models
from etude.llm.questions import NextTurn, Question
from etude.memory.facts import Facts
from etude.memory.reconcile import fingerprint
from etude.skills.strategy import Stored
from etude.store.database import Store
from etude.store.facts import Fact
from etude.store.uses import Occasion
from etude.strategies.checks import forget_amounts, ready, take_answer
from etude.strategies.goals import GoalStep, dispatch
from etude.strategies.guidance import strategies_for
from etude.strategies.index import StrategyIndex
from etude.strategies.persistence import next_goal
from etude.strategies.preferences import conflicts, hear_preferences, preferences_text
from etude.strategies.reconcile import StrategyKeeper
from etude.strategies.reflection import reflect
from etude.strategies.selector import put_to_use
from etude.strategies.state import FORMAT, PART, ActiveGoal, Ruling, StoredState
from etude.strategies.teach import notice, teach
from etude.strategies.triggers import triggered
from etude.strategies.turn import AdvisorTurn, recent_in
from etude.tools.effects import Work, perform

MAX_CALLS = 3
MAX_NOTICED = 10  # in one conversation

log = logging.getLogger("etude")


@dataclass(frozen=True)
class Advice:
    text: str = ""
    """For the system prompt. It is empty when nothing applies."""
    strategies: list[Stored] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    """For the user. A strategy waits for each."""
    requests: list[str] = field(default_factory=list)
    """What the building steps ask for."""
    why: list[Ruling] = field(default_factory=list)
    model_calls: int = 0
    facts: list[Fact] = field(default_factory=list)
    """Those that are in the text."""
    learned: list[Fact] = field(default_factory=list)
    """The facts that the last message gave."""
    forgotten: list[Fact] = field(default_factory=list)
    """The facts that the last message had erased."""


class Advisor:
    """Advises on the turns of any conversation. Threads may share one."""

    def __init__(self, store: Store, models: Models) -> None:
        self.store, self.facts, self.index = store, Facts(store), StrategyIndex(store)
        self._models = models

    def keeper(self, scope: Scope) -> StrategyKeeper:
        return StrategyKeeper(self.store, self.index, self._models, scope)

    def teach(self, text: str, scope: Scope, priority: int | None) -> list[Stored]:
        return teach(self.keeper(scope), text, priority)

    def steer(self, asked: Question[Any] | NextTurn) -> list[str]:
        return strategies_for(asked, self.index, self.store)

    def advise(
        self,
        turns: Sequence[Turn],
        scope: Scope,
        conversation: str | None,
        *,
        is_trial: bool = False,
    ) -> Advice:
        """Return the advice for a turn. A trial's message is no user's, so it is not kept."""
        recent = recent_in(turns)
        kept = self.kept(conversation, scope) if conversation is not None else StoredState()
        is_repeat = kept.mark == recent.mark
        before = kept.before if is_repeat else kept.after
        # Steering these calls would have the advisor advise itself.
        models = self._models.steered(None).metered(calls=MAX_CALLS)
        turn = AdvisorTurn(
            self.index,
            self.facts,
            recent,
            scope,
            conversation,
            self.store.settings.strategies.motivation,
            models.has("agent"),
            before.model_copy(update={"suspended": []}, deep=True),
            before.suspended,
            is_followed=kept.was_followed if is_repeat else bool(kept.mark),
        )
        heard = hear_preferences(self.store, recent.said, scope, conversation, keep=not is_trial)
        steps = perform(_three_steps(turn), models)
        steps, preferences = _with_preferences(turn, steps, heard.standing)
        learned = [Ruling(name="", outcome="preference", reason=note) for note in heard.notes]
        if conversation is not None:
            steps = self._used(steps, turn, at_turn("advise", turns, scope, conversation))
            learned += self._learn(turn, turns, steps, heard.beyond, models, is_repeat)
        notes = [Ruling(name="", outcome="note", reason=problem) for problem in turn.problems]
        rulings = [*turn.rulings.values(), *learned, *notes]
        if conversation is not None:
            message = recent.message[:300]
            now = StoredState(
                mark=recent.mark,
                was_followed=turn.is_followed,
                before=before,
                after=turn.state,
                message=message,
                rulings=rulings,
            )
            self.store.conversations.save_states(
                conversation, scope, {PART: now}, self.store.redactor()
            )
        if turn.problems and models.spent.calls < MAX_CALLS:
            log.warning("etude: This advice was given without the model. %s", turn.problems[0])
        asked = [waiting.question for waiting in turn.state.suspended if waiting.question]
        questions = list(dict.fromkeys(asked))
        return Advice(
            _text(steps, questions, preferences),
            [step.entry.strategy for step in steps],
            questions,
            [step.request for step in steps if step.request],
            rulings,
            models.spent.calls,
            forgotten=heard.erased,
        )

    def kept(self, conversation: str, scope: Scope) -> StoredState:
        kept = (
            self.store.conversations.load_state(conversation, scope, PART, StoredState)
            or StoredState()
        )
        if kept.format > FORMAT:
            raise EtudeError(
                f"This conversation was kept in format {kept.format}, and this Etude reads up to "
                f"{FORMAT}. Upgrade Etude."
            )
        return kept

    def _used(
        self, steps: Sequence[GoalStep], turn: AdvisorTurn, occasion: Occasion
    ) -> list[GoalStep]:
        """Record each step as a use, and leave out those that this conversation goes without."""
        texts = [(step.entry, "\n".join(_lines(step))) for step in steps]
        withheld = put_to_use(self.store, occasion, texts)
        for step in steps:
            if step.entry.name in withheld:
                turn.rule(step.entry, "dropped", "it is withheld here, to measure its effect")
        return [step for step in steps if step.entry.name not in withheld]

    def _learn(
        self,
        turn: AdvisorTurn,
        turns: Sequence[Turn],
        steps: Sequence[GoalStep],
        instructions: Sequence[str],
        models: Models,
        is_repeat: bool,
    ) -> list[Ruling]:
        """Store what the turn teaches, as candidates, and note the goal that is open."""
        scope = turn.scope if "user" in turn.scope else turn.labels
        keeper = StrategyKeeper(self.store, self.index, None, scope)
        state, old = turn.state, turn.state.goal
        new = notice(keeper, instructions[: MAX_NOTICED - state.noticed])
        state.noticed += len(new)
        state.goal = next_goal(turn, [step.entry for step in steps])
        has_ended = old and not (state.goal and old.name in state.goal.names)
        if old and has_ended and turn.has_model and not is_repeat:
            new += self._reflect(turn, old, turns, replace(keeper, models=models), models)
        return [Ruling(name=stored.name, outcome="noticed", reason=stored.note) for stored in new]

    def _reflect(
        self,
        turn: AdvisorTurn,
        old: ActiveGoal,
        turns: Sequence[Turn],
        keeper: StrategyKeeper,
        models: Models,
    ) -> list[Stored]:
        entry = self.index.catalogue().entries.get(old.name)
        starts = [at for at, spoken in enumerate(turns) if fingerprint(spoken.text) == old.since]
        stretch = turns[starts[-1] if starts else 0 :]
        if not entry or all(spoken.role != "assistant" for spoken in stretch):
            return []
        try:
            better = reflect(keeper, models, entry.strategy.do, stretch, turn.scope)
        except ModelError as error:
            turn.problems.append(f"{old.name} was not reviewed. {error}")
            return []
        return [better] if better else []


def _three_steps(turn: AdvisorTurn) -> Work[list[GoalStep]]:
    entries = turn.index.catalogue().entries
    take_answer(turn)
    found = yield from triggered(turn)
    turn.raised = {entry.name for entry in found} - turn.carried
    for waiting in turn.waiting:
        if (entry := entries.get(waiting.name)) and entry not in found:
            turn.rule(entry, "active", "what it waited for is settled")
            found.append(entry)
    steps = yield from dispatch(turn, (yield from ready(turn, found)))
    forget_amounts(turn)
    return steps


def _with_preferences(
    turn: AdvisorTurn, steps: Sequence[GoalStep], preferences: Sequence[str]
) -> tuple[list[GoalStep], list[str]]:
    """Return the steps and the user's preferences that stand together.

    A person's strategy outranks a preference, and a preference outranks what a learner wrote.
    """
    kept, followed = list(steps), []
    for preference in preferences:
        rivals = [step for step in kept if conflicts(preference, step.entry.strategy.do)]
        if firm := [step.entry for step in rivals if step.entry.is_vouched_for]:
            turn.rule(firm[0], "active", f'it outranks the user\'s "{preference}"')
            continue
        followed.append(preference)
        for step in rivals:
            turn.rule(step.entry, "lost", f'the user asked: "{preference}"')
            kept.remove(step)
    return kept, followed


def _text(steps: Sequence[GoalStep], questions: Sequence[str], preferences: Sequence[str]) -> str:
    lines = []
    if steps:
        lines.append("Follow these strategies. If two conflict, the earlier wins.")
        lines += [line for step in steps for line in _lines(step)]
    if questions:
        lines.append("Before you act, ask the user, in your own words:")
        lines += [f"- {question}" for question in questions]
    if preferences:
        lines.append(preferences_text(preferences))
    return "\n".join(lines)


def _lines(step: GoalStep) -> list[str]:
    lines = [f"- {step.entry.strategy.words}", *(f"  Known so far: {fact}" for fact in step.known)]
    if step.request:
        lines.append(f"  Do now: {step.request}")
    return ["  " * step.depth + line for line in lines]
