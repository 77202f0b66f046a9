"""What a model drew from each episode. A row goes when an episode that it is about does."""

from dataclasses import dataclass

from pydantic import JsonValue
from sqlalchemy import Connection, delete, insert, or_, select

from etude.episodes.episode import Scope
from etude.store.schema import episodes, studies


@dataclass(frozen=True)
class StudySource:
    """An episode, as far as evidence and scope need it."""

    episode: str
    task: str
    success: bool | None
    scope: Scope


@dataclass(frozen=True)
class Study:
    sources: tuple[StudySource, ...]
    """One episode, or two attempts at one task of which just one succeeded."""
    findings: JsonValue


def load_studies(db: Connection, learner: str, scope_key: str) -> list[Study]:
    """Oldest first, without those of an episode whose outcome has changed since."""
    c, one, other = studies.c, episodes.alias(), episodes.alias()
    query = (
        select(c.episode, c.contrast, c.task, c.success, c.findings)
        .add_columns(one.c.scope, other.c.scope)
        .join(one, one.c.id == c.episode)
        .outerjoin(other, other.c.id == c.contrast)
        .where(c.learner == learner, c.scope_key == scope_key, one.c.success == c.success)
        .where(or_(c.contrast.is_(None), other.c.success != c.success))
        .order_by(c.id)
    )
    found = []
    for episode, contrast, task, success, findings, scope, other_scope in db.execute(query):
        sources = [StudySource(episode, task, success, scope)]
        sources += [StudySource(contrast, task, not success, other_scope)] if contrast else []
        found.append(Study(tuple(sources), findings))
    return found


def add_study(db: Connection, learner: str, scope_key: str, study: Study) -> bool:
    """False if one of its episodes was forgotten while the model was reading it."""
    ids, main = [source.episode for source in study.sources], study.sources[0]
    if len(db.scalars(select(episodes.c.id).where(episodes.c.id.in_(ids))).all()) < len(ids):
        return False
    at = {"learner": learner, "episode": main.episode}
    db.execute(delete(studies).filter_by(**at))
    row = {
        "scope_key": scope_key,
        "contrast": ids[1] if len(ids) > 1 else None,
        "task": main.task,
        "success": main.success,
        "findings": study.findings,
    }
    db.execute(insert(studies), at | row)
    return True
