"""The results of paired tests, kept with the version that was tested. They hold only numbers."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, select

from etude.statistics.paired import Pairs, Verdict
from etude.store.schema import evidence, skills, versions
from etude.store.versions import finding, set_finding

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


def add_evaluation(db: Connection, name: str, version: int, tested: StoredEvaluation) -> None:
    """Nothing happens if that version was erased while it was tested, or if it has this result."""
    if db.scalar(select(versions.c.version).filter_by(skill=name, version=version)):
        earlier = finding(db, name, version, KIND) or []
        if all(one["at"] != tested.at for one in earlier):
            set_finding(db, name, version, KIND, [*earlier, asdict(tested)][-MAX_KEPT:])


def evaluations_of(db: Connection, name: str) -> dict[int, list[StoredEvaluation]]:
    """By version, oldest first."""
    query = select(evidence.c.version, evidence.c.body).filter_by(skill=name, kind=KIND)
    return {
        version: [StoredEvaluation(**one) for one in body] for version, body in db.execute(query)
    }


def latest_evaluations(db: Connection) -> dict[str, StoredEvaluation]:
    """By name, the latest test of the version in use against no skill."""
    c = evidence.c
    in_use = (skills.c.name == c.skill) & (skills.c.version == c.version)
    rows = db.execute(select(c.skill, c.body).join(skills, in_use).where(c.kind == KIND))
    return {
        name: StoredEvaluation(**one) for name, body in rows for one in body if not one["against"]
    }
