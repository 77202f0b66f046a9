"""Telling the agent how to behave, and seeing what it was told."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from etude.dsl.phrases import listed
from etude.episodes.episode import Scope
from etude.episodes.openai_chat import turns_from
from etude.episodes.reader import read_episodes
from etude.errors import EtudeError
from etude.library.holds import Hold, holds_on
from etude.library.opened import OpenLibrary
from etude.progress import Progress
from etude.skills.strategy import Stored
from etude.strategies.advisor import Advice
from etude.strategies.chat import Chat
from etude.strategies.demonstrations import WatchReport, watch
from etude.strategies.motivation import motivation_for
from etude.strategies.normalise import checked_rules
from etude.strategies.planner import Planner, StrategyPlan
from etude.strategies.state import Ruling
from etude.strategies.teach import teach


def teach_rules(
    location: str,
    model: str | None,
    text: str,
    scope: Scope,
    priority: int | None,
    progress: Progress,
) -> list[Stored]:
    """Store the rules in a text as strategies. A text that holds none makes no library."""
    checked_rules(text)
    opened = OpenLibrary(location, model)
    taught = teach(opened.advisor.keeper(scope), text, priority, progress)
    holds = holds_on(opened)
    return [_with_its_effect(strategy, holds) for strategy in taught]


def _with_its_effect(strategy: Stored, holds: Mapping[str, Hold]) -> Stored:
    """Return the strategy, with a note of the pipelines whose writes it stops."""
    stopped = [name for name, hold in holds.items() if strategy.name in hold.rules]
    if not stopped:
        return strategy
    effect = (
        f"Only a model can follow it, so it stops the writes of {listed(stopped)}. "
        f"If they agree with it, run `etude approve {' '.join(stopped)}`."
    )
    return strategy.model_copy(update={"note": f"{strategy.note} {effect}".strip()})


def watch_dialogues(
    opened: OpenLibrary, log: Path, scope: Scope, progress: Progress
) -> WatchReport:
    """Have a model draw strategies from someone else's dialogues."""
    if not opened.models.has("learner"):
        raise EtudeError("Watching needs a model. Name one as provider:name, with --model.")
    keeper, models = opened.advisor.keeper(scope), opened.models.for_learning()
    return watch(keeper, models, read_episodes(log, scope=scope), progress)


def plan_goal(
    opened: OpenLibrary,
    goal: str,
    scope: Scope,
    ask: Callable[[str], str],
    progress: Progress,
    *,
    parents: Sequence[str],
    background: Sequence[str],
    parents_first: bool,
    motivation: str | None,
) -> StrategyPlan:
    """Have a model work out strategies for a goal. `ask` puts its questions to the person."""
    advisor, models = opened.advisor, opened.models.metered()
    effort = motivation_for(motivation or opened.store.settings.strategies.motivation)
    planner = Planner(advisor.keeper(scope), models, advisor.facts, effort, ask, progress)
    return planner.plan(goal, parents, background, parents_first=parents_first)


def try_message(opened: OpenLibrary, message: str, scope: Scope, progress: Progress) -> Advice:
    """Return the advice that a conversation would get if it began with this message."""
    opened.advisor.index.refresh(progress)
    turns = turns_from([{"role": "user", "content": message}])
    return opened.advisor.advise(turns, scope, None, is_trial=True)


def last_turn(opened: OpenLibrary, conversation: str, scope: Scope) -> tuple[str, Sequence[Ruling]]:
    """Return the last message of a conversation that was advised, and the rulings on it."""
    kept = opened.advisor.kept(conversation, scope)
    if not kept.mark:
        raise EtudeError(
            f"No turn of the conversation {conversation!r} was advised in this scope. "
            'Name one with --conversation and --scope, or try a message: etude why "…"'
        )
    return kept.message, kept.rulings


class ChatSession:
    """A conversation with an advised agent, which may be taught as it goes."""

    def __init__(
        self, opened: OpenLibrary, conversation: str, scope: Scope, progress: Progress
    ) -> None:
        opened.advisor.index.refresh(progress)
        self._advisor, self._scope = opened.advisor, scope
        self._chat = Chat(opened.advisor, opened.models, scope, conversation)
        self.has_model = opened.models.has("agent")
        self.rulings: Sequence[Ruling] = []
        """Of the last turn."""

    def teach(self, text: str) -> list[Stored]:
        return self._advisor.teach(text, self._scope, None)

    def exchange(self, message: str) -> tuple[Advice, str | None]:
        """Return the advice for a message and, if there is a model, its reply."""
        advice, reply = self._chat.exchange(message)
        self.rulings = advice.why
        return advice, reply
