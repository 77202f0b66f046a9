"""Finding the stored episodes whose tasks are like a text."""

import json
from collections.abc import Iterator, Sequence

from etude.episodes.episode import Episode
from etude.recall.collection import MAX_BODY, MAX_SUMMARY, Collection, Document
from etude.store.transaction import Transaction

SUCCESS = "success"
"""The form of an episode that is known to have succeeded."""

MAX_RESULT = 300  # characters: enough for an error, and too few for one result to drown the rest


class StoredEpisodes(Collection):
    kind = "episode"

    def revision(self, db: Transaction) -> tuple[object, ...]:
        return db.episodes.revision()

    def documents(self, db: Transaction) -> list[Document]:
        return [
            Document(id_, "", task, scope, digest=id_, form=SUCCESS if success else "other")
            for id_, task, scope, success in db.episodes.tasks(MAX_SUMMARY)
        ]

    def bodies(self, db: Transaction, names: Sequence[str]) -> dict[str, str]:
        return {e.id: "\n".join(_story(e))[:MAX_BODY] for e in db.episodes.load(names)}


def _story(episode: Episode) -> Iterator[str]:
    for turn in episode.turns:
        if turn.role != "system":  # a harness says the same in every episode
            yield turn.text
        for call in turn.calls:
            yield f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)[:MAX_RESULT]}"
            yield (call.result or "")[:MAX_RESULT]
