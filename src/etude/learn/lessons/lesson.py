"""What a finder hands in."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from etude.learn.lessons.events import LogPlace
from etude.learn.lessons.risks import Risk
from etude.skills.cue import Cue

MIN_CONVERSATIONS = 2
MAX_WORDS = 600  # characters. A longer lesson is about one occasion.

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Lesson:
    name: str
    identity: object
    """What it is known by when it is learned again."""
    when: str
    do: str
    words: str
    use: str
    """It completes "Use when …", by which the lesson is found."""
    cue: Cue
    seen: Collection[LogPlace]
    summary: str
    """It completes "… in 3 conversations"."""
    notes: tuple[str, ...] = ()
    """Sentences that follow the words, and are not needed to find them."""
    risks: Collection[Risk] = ()
    doubt: str | None = None
    """Why it is only a near miss, however often it was seen."""
    is_a_rule: bool = False
    """Whether a person stated it, so that one conversation makes it a candidate."""

    @property
    def support(self) -> int:
        return len(conversations_in(self.seen))


def doubt_about(lesson: Lesson, warnings: Sequence[Lesson]) -> str | None:
    """Return why the lesson is only a near miss, if it is."""
    if lesson.support < MIN_CONVERSATIONS and not lesson.is_a_rule:
        return "it was seen in only one conversation"
    if len(lesson.words) > MAX_WORDS:
        return "it is too long to be a general lesson"
    last = max(conversations_in(lesson.seen))
    for warning in warnings:
        is_newer = warning is not lesson and max(conversations_in(warning.seen)) >= last
        if is_newer and warning.cue.opposes(lesson.cue):
            return f"a newer lesson says: {warning.cue.brief.rstrip('.')}"
    return lesson.doubt


def conversations_in(places: Iterable[LogPlace]) -> set[int]:
    return {place.conversation for place in places}


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
