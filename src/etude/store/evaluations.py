"""The results of paired tests, kept with the version that was tested. They hold only numbers."""

from dataclasses import asdict, dataclass

from sqlalchemy import select

from etude.statistics.paired import Pairs, Verdict
from etude.store.repository import Repository, reads, writes
from etude.store.schema import evidence, skills, versions

KIND = "paired"
MAX_KEPT = 20  # for one version


@dataclass(frozen=True)
class StoredEvaluation:
    at: float
    verdict: Verdict
    effect: float
    low: float
    high: float
    tasks: int
    better: int
    worse: int
    errors: int = 0
    cost_change: float | None = None
    """On average, in the trial's own unit."""
    against: int | None = None
    """The version that it was compared with, if it was not compared with no skill."""
    how: str = ""
    """How it was tested, if not by a user's trial."""

    @property
    def pairs(self) -> Pairs:
        return Pairs(self.tasks, self.better, self.worse)

    def __str__(self) -> str:
        rival = f"version {self.against}" if self.against else "no skill"
        return (
            f"{self.verdict}: {self.effect * 100:+.0f} points against {rival} "
            f"(95% interval {self.low * 100:+.0f} to {self.high * 100:+.0f}); of {self.tasks:,} "
            f"tasks, {self.better:,} got better and {self.worse:,} worse. {self.how}"
        ).strip()


class EvaluationRepository(Repository):
    """The results of paired tests."""

    @writes
    def add(self, name: str, version: int, tested: StoredEvaluation) -> None:
        """Store a result, unless the version has it already or was erased while it was tested."""
        if self._db.scalar(select(versions.c.version).filter_by(skill=name, version=version)):
            earlier = self._owner.versions.finding(name, version, KIND) or []
            if all(kept["at"] != tested.at for kept in earlier):
                self._owner.versions.set_finding(
                    name, version, KIND, [*earlier, asdict(tested)][-MAX_KEPT:]
                )

    @reads
    def of_skill(self, name: str) -> dict[int, list[StoredEvaluation]]:
        """Return a skill's results by version, oldest first."""
        query = select(evidence.c.version, evidence.c.body).filter_by(skill=name, kind=KIND)
        return {
            version: [StoredEvaluation(**kept) for kept in body]
            for version, body in self._db.execute(query)
        }

    @reads
    def latest(self) -> dict[str, StoredEvaluation]:
        """Return the latest test of each version in use against no skill, by name."""
        c = evidence.c
        in_use = (skills.c.name == c.skill) & (skills.c.version == c.version)
        rows = self._db.execute(select(c.skill, c.body).join(skills, in_use).where(c.kind == KIND))
        return {
            name: StoredEvaluation(**kept)
            for name, body in rows
            for kept in body
            if not kept["against"]
        }
