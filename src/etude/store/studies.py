"""What a model drew from each episode. A row goes when an episode that it is about does."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue
from sqlalchemy import delete, insert, or_, select

from etude.episodes.episode import Scope
from etude.store.repository import Repository, reads, writes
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


LEARNER = "program tests"

CaseFindings = Mapping[str, JsonValue]


class StudyRepository(Repository):
    """What was drawn from episodes: models' findings, and the tests of learned programs."""

    @reads
    def load(self, learner: str, scope_key: str) -> list[Study]:
        """Return studies, oldest first, but for those of an episode whose outcome has changed."""
        c, main, other = studies.c, episodes.alias(), episodes.alias()
        query = (
            select(c.episode, c.contrast, c.task, c.success, c.findings)
            .add_columns(main.c.scope, other.c.scope)
            .join(main, main.c.id == c.episode)
            .outerjoin(other, other.c.id == c.contrast)
            .where(c.learner == learner, c.scope_key == scope_key, main.c.success == c.success)
            .where(or_(c.contrast.is_(None), other.c.success != c.success))
            .order_by(c.id)
        )
        found = []
        for episode, contrast, task, success, findings, scope, other_scope in self._db.execute(
            query
        ):
            sources = [StudySource(episode, task, success, scope)]
            if contrast:
                sources.append(StudySource(contrast, task, not success, other_scope))
            found.append(Study(tuple(sources), findings))
        return found

    @writes
    def add(self, learner: str, scope_key: str, study: Study) -> bool:
        """Store a study. Return False if one of its episodes was forgotten meanwhile."""
        ids, main = [source.episode for source in study.sources], study.sources[0]
        if len(self._db.scalars(select(episodes.c.id).where(episodes.c.id.in_(ids))).all()) < len(
            ids
        ):
            return False
        at = {"learner": learner, "episode": main.episode}
        self._db.execute(delete(studies).filter_by(**at))
        row = {
            "scope_key": scope_key,
            "contrast": ids[1] if len(ids) > 1 else None,
            "task": main.task,
            "success": main.success,
            "findings": study.findings,
        }
        self._db.execute(insert(studies), at | row)
        return True

    @reads
    def load_tests(self) -> list[tuple[str, str, CaseFindings]]:
        """Return each test's suite, episode and findings, oldest first, if its outcome stands."""
        c = studies.c
        query = select(c.scope_key, c.episode, c.findings).join(
            episodes, episodes.c.id == c.episode
        )
        query = query.where(c.learner == LEARNER, episodes.c.success == c.success).order_by(c.id)
        return [(suite, episode, findings) for suite, episode, findings in self._db.execute(query)]

    @writes
    def add_test(self, suite: str, episode: str, findings: CaseFindings) -> None:
        """Store a program's test, unless its episode was forgotten meanwhile."""
        success = self._db.scalar(select(episodes.c.success).where(episodes.c.id == episode))
        if success is not None:
            at = {"learner": LEARNER, "scope_key": suite, "episode": episode}
            self._db.execute(delete(studies).filter_by(**at))
            self._db.execute(
                insert(studies), at | {"task": "", "success": success, "findings": findings}
            )

    @writes
    def drop_tests(self, suite: str) -> None:
        self._db.execute(delete(studies).filter_by(learner=LEARNER, scope_key=suite))
