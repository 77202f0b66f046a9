"""The tests of learned programs. Each is a study of one episode, and goes when the episode does."""

from collections.abc import Mapping

from pydantic import JsonValue
from sqlalchemy import Connection, delete, insert, select

from etude.store.schema import episodes, studies

LEARNER = "program tests"

CaseFindings = Mapping[str, JsonValue]


def load_tests(db: Connection) -> list[tuple[str, str, CaseFindings]]:
    """The suite, episode and findings of each, oldest first, if its outcome is still the same."""
    c = studies.c
    query = select(c.scope_key, c.episode, c.findings).join(episodes, episodes.c.id == c.episode)
    query = query.where(c.learner == LEARNER, episodes.c.success == c.success).order_by(c.id)
    return [(suite, episode, findings) for suite, episode, findings in db.execute(query)]


def add_test(db: Connection, suite: str, episode: str, findings: CaseFindings) -> None:
    """Nothing is added for an episode that was forgotten meanwhile."""
    success = db.scalar(select(episodes.c.success).where(episodes.c.id == episode))
    if success is not None:
        at = {"learner": LEARNER, "scope_key": suite, "episode": episode}
        db.execute(delete(studies).filter_by(**at))
        db.execute(insert(studies), at | {"task": "", "success": success, "findings": findings})


def drop_tests(db: Connection, suite: str) -> None:
    db.execute(delete(studies).filter_by(learner=LEARNER, scope_key=suite))
