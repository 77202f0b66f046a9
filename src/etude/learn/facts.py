"""Finding facts in the stored episodes that are labelled with a user."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from etude.llm.errors import BadReply, ModelError, NotAsked
from etude.llm.models import Models
from etude.llm.work import answered
from etude.memory.extraction import Hearing
from etude.memory.facts import Facts
from etude.memory.reconcile import NEAREST, reconcile
from etude.progress import Progress
from etude.store.database import Store
from etude.store.episodes import EpisodeSummary
from etude.store.facts import owner_in
from etude.text.tokens import counted


@dataclass
class FactsFound:
    learned: int = 0
    ungrounded: int = 0
    """Given by the model, and not borne out by the user's words."""
    unusable: int = 0
    """Episodes for which the model gave no usable reply."""
    waiting: int = 0

    def lines(self) -> Iterator[str]:
        said = {
            f"Learned {counted(self.learned, 'fact')}: see `etude facts`.": self.learned,
            f"Dropped {counted(self.ungrounded, 'fact')} that no user had stated.": self.ungrounded,
            f"No usable reply on the facts in {counted(self.unusable, 'episode')}.": self.unusable,
            f"Still to be searched for facts: {counted(self.waiting, 'episode')}.": self.waiting,
        }
        return (line for line, count in said.items() if count)


def learn_facts(store: Store, models: Models, progress: Progress) -> FactsFound:
    """Learn facts oldest first, so that what a user said last stands. No message is paid twice."""
    unheard = [stored for stored in reversed(store.episodes.unheard()) if owner_in(stored.scope)]
    facts, found = Facts(store), FactsFound()
    for done, summary in enumerate(unheard):
        progress("Looking for facts", done, len(unheard))
        try:
            _search(facts, summary, models, found)
        except NotAsked:
            _count_reconciling(models, summary.id)
        except BadReply:
            found.unusable += 1
        except ModelError:  # The report says why, and the next run goes on from here
            found.waiting = len(unheard) - done
            break
    return found


def _search(facts: Facts, summary: EpisodeSummary, models: Models, found: FactsFound) -> None:
    with facts.store.reading() as db:
        episode = next(db.episodes.load([summary.id]), None)
    if episode is None or (owner := owner_in(episode.scope)) is None:
        return
    thread, source = episode.conversation or episode.task, f"episode {summary.id}"
    hearing = Hearing(facts, owner, episode.scope, thread, source, summary.moment, "learner")
    hearing.withheld = facts.history.withheld(episode.scope, summary.moment)
    try:
        answered(hearing.forget_once(episode.turns), models)
        answered(hearing.hear(hearing.unheard(hearing.statements(episode.turns))), models)
    finally:
        found.learned += len(hearing.learned)
        found.ungrounded += hearing.ungrounded
    facts.store.facts.mark_heard([summary.id])


def _count_reconciling(models: Models, id: str) -> None:
    """Count one comparison for the episode, since a dry run cannot know its facts."""
    typical = "word " * 12
    with suppress(ModelError):
        reconcile(models, f"{id} {typical}", [typical] * NEAREST)
