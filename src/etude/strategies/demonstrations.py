"""Watching: what other people did in which situation, where it got them what they wanted."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from pydantic import BaseModel, Field

from etude.episodes.episode import Episode
from etude.learn.recorded import values_left
from etude.lifecycle.outcomes import add_episodes
from etude.llm.models import BadReply, ModelError, Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.progress import Progress, silently
from etude.recall.texts import TextIndex
from etude.skills.body import Phrase
from etude.skills.strategy import Stored
from etude.strategies.normalise import worded
from etude.strategies.reconcile import StrategyKeeper, StrategyOrigin

MAX_DIALOGUES = 200
MAX_CASES = 6  # shown for one generalisation
MAX_LENGTH = 600


class ObservedMove(BaseModel):
    situation: Phrase
    action: Phrase


class Watched(BaseModel):
    wanted: str
    moves: list[ObservedMove] = Field(max_length=3)
    got_it: bool


class General(BaseModel):
    when: Phrase
    do: Phrase


@dataclass(frozen=True)
class Demonstration:
    move: ObservedMove
    episode: Episode


@dataclass
class WatchReport:
    strategies: list[Stored] = field(default_factory=list)
    dialogues: int = 0
    successes: int = 0
    single_cases: int = 0
    """Moves that no other dialogue bore out."""
    problems: list[str] = field(default_factory=list)


def watch(
    keeper: StrategyKeeper,
    models: Models,
    dialogues: Iterable[Episode],
    progress: Progress = silently,
) -> WatchReport:
    """Learn strategies from the moves that worked in several dialogues, and return a report.

    The dialogues are stored, so that forgetting one takes its strategies with it.
    """
    report, redactor = WatchReport(), keeper.store.redactor()
    read = list(islice(dialogues, MAX_DIALOGUES + 1))
    if len(read) > MAX_DIALOGUES:
        report.problems.append(f"Only the first {MAX_DIALOGUES} dialogues were watched.")
    welcome = [episode for episode in read[:MAX_DIALOGUES] if _store(keeper, episode)]
    episodes = list({episode.id: episode for episode in map(redactor.episode, welcome)}.values())
    cases: list[Demonstration] = []
    try:
        for done, episode in enumerate(episodes):
            progress("Watching dialogues", done, len(episodes))
            cases += _cases_in(episode, models, report)
        for group in _groups(cases, TextIndex(keeper.store)):
            if len({case.episode.id for case in group}) > 1:
                _generalise(keeper, models, group, report)
            else:
                report.single_cases += len(group)
    except ModelError as error:
        report.problems.append(f"{error} Run it again to go on from here.")
    return report


def _store(keeper: StrategyKeeper, episode: Episode) -> bool:
    arrivals = add_episodes(keeper.store, [episode])
    return not (arrivals["forgotten"] or arrivals["expired"])


def _cases_in(episode: Episode, models: Models, report: WatchReport) -> list[Demonstration]:
    report.dialogues += 1
    if episode.success is False:
        return []
    data, sources = {"dialogue": transcript(episode, models.prompt_tokens)}, frozenset({episode.id})
    try:
        seen = models.ask(Question("watch", "learner", data, Watched, sources=sources))
    except BadReply as error:
        report.problems.append(f"{episode.source or episode.id}: {error}")
        return []
    if not (episode.success or seen.got_it):
        return []
    report.successes += 1
    return [Demonstration(move, episode) for move in seen.moves]


def _groups(cases: list[Demonstration], index: TextIndex) -> Iterable[list[Demonstration]]:
    """Yield the cases in groups, by leader clustering: each joins the first that is like it."""
    texts = [f"{case.move.situation}: {case.move.action}" for case in cases]
    free = dict(enumerate(texts))
    while free:
        first = free[min(free)]
        alike = {first, *index.nearest(first, texts, MAX_CASES)}
        members = [at for at, text in free.items() if text in alike]
        free = {at: text for at, text in free.items() if text not in alike}
        yield [cases[at] for at in members]


def _generalise(
    keeper: StrategyKeeper, models: Models, group: list[Demonstration], report: WatchReport
) -> None:
    episodes = [case.episode for case in group]

    def check(reply: General) -> str | None:
        if len(reply.when + reply.do) > MAX_LENGTH:
            return f"it is longer than {MAX_LENGTH} characters"
        left = values_left(f"{reply.when}\n{reply.do}", episodes)
        return f"say in general words what these are: {', '.join(left)}" if left else None

    sources = frozenset(episode.id for episode in episodes)
    data = {"cases": [case.move for case in group[:MAX_CASES]]}
    try:
        general = models.ask(Question("generalise", "learner", data, General, check, None, sources))
    except BadReply as error:
        report.problems.append(str(error))
        return
    origin = StrategyOrigin(
        "watching", f"Seen to work in {len(sources)} dialogues. Not tested.", sources
    )
    if new := keeper.offer(worded(general.when, general.do), origin):
        report.strategies.append(new)
