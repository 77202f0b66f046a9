"""Finding the stored episodes whose tasks are like a text."""

import json
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, func, select

from etude.episodes.episode import Episode
from etude.recall.collection import MAX_BODY, MAX_SUMMARY, Collection, Document
from etude.store.episodes import load_episodes
from etude.store.schema import episodes

SUCCESS = "success"
"""The form of an episode that is known to have succeeded."""

MAX_RESULT = 300  # characters: enough for an error, and too few for one result to drown the rest


class StoredEpisodes(Collection):
    kind = "episode"

    def revision(self, db: Connection) -> tuple[object, ...]:
        successes = func.count().filter(episodes.c.success)
        return tuple(
            db.execute(select(func.count(), func.max(episodes.c.stored_at), successes)).one()
        )

    def documents(self, db: Connection) -> list[Document]:
        c = episodes.c
        query = select(c.id, func.substr(c.task, 1, MAX_SUMMARY), c.scope, c.success)
        return [
            Document(id_, "", task, scope, digest=id_, form=SUCCESS if success else "other")
            for id_, task, scope, success in db.execute(query)
        ]

    def bodies(self, db: Connection, names: Sequence[str]) -> dict[str, str]:
        return {e.id: "\n".join(_story(e))[:MAX_BODY] for e in load_episodes(db, names)}


def _story(episode: Episode) -> Iterator[str]:
    for turn in episode.turns:
        if turn.role != "system":  # a harness says the same in every episode
            yield turn.text
        for call in turn.calls:
            yield f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)[:MAX_RESULT]}"
            yield (call.result or "")[:MAX_RESULT]
