"""The moments at which an agent was asked what to do, and the reads that it went on to make."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from etude.dsl.terms import expr
from etude.episodes.episode import Call, Episode
from etude.language.lexicon import is_content
from etude.language.tokens import name_words, singular, stems
from etude.run.policy import Policy
from etude.run.read_ahead import Conversation
from etude.verify.gate import task_of

MAX_TURNS = 80
MAX_WORDS = 40


@dataclass(frozen=True, eq=False)
class Moment:
    episode: int
    task: str
    conversation: Conversation
    reads: tuple[Call, ...]
    """The reads of this very turn that had not been made before."""
    coming: frozenset[str]
    """The keys of all reads from here to the next write."""


def moments_of(episodes: Sequence[Episode], policy: Policy) -> Iterator[Moment]:
    for number, episode in enumerate(episodes):
        task, conversation, heard = task_of(episode), Conversation(), 0
        for index, turn in enumerate(episode.turns[:MAX_TURNS]):
            if turn.role != "assistant" or turn.by_etude:
                continue
            conversation, heard = conversation.after(episode.turns[heard:index], policy), index
            later = (call for one in episode.turns[index:] for call in one.calls)
            coming = list(takewhile(lambda call: not policy.is_write(call.name), later))
            now = [c for c in coming[: len(turn.calls)] if c.key not in conversation.made]
            yield Moment(number, task, conversation, tuple(now), frozenset(c.key for c in coming))


def intent_words(episodes: Sequence[Episode], moments: Sequence[Moment]) -> list[str]:
    """The words of tools' names that users say too, such as "cancel". They hint at what is wanted.

    Among all words, some would fit by luck.
    """
    tools = {call.name for episode in episodes for call in episode.calls}
    named = {singular(word) for tool in tools for word in name_words(tool) if is_content(word)}
    said = {moment.task: moment.conversation.known[expr("said")] for moment in moments}
    counts = Counter(
        word for texts in said.values() for word in named & set(stems(" ".join(texts)))
    )
    return sorted(word for word, count in counts.items() if count >= 5)[:MAX_WORDS]
