"""A skill's versions: their evidence, their differences, and a person's decisions and edits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from etude.errors import EtudeError
from etude.library.opened import OpenLibrary, Seen
from etude.library.operations import SkillHealth, health_of
from etude.library.paging import Pagination
from etude.lifecycle import approval, edits
from etude.lifecycle.approval import Approval
from etude.lifecycle.monitor import suspensions
from etude.skills.call_graph import pipeline_of
from etude.skills.difference import FileChange, difference
from etude.skills.pipeline_faults import faults_in
from etude.skills.skill import Skill
from etude.store.curations import CurationStep
from etude.store.episodes import EpisodeSummary
from etude.store.evaluations import StoredEvaluation
from etude.store.feedback import Feedback
from etude.store.transaction import Transaction
from etude.store.usage import Holdout, UseCounts, Used
from etude.store.versions import MONITOR, HistoryEntry
from etude.verify.traffic import Traffic, replayed

Action = Literal["approve", "reject", "retire", "restore"]

_ACTIONS: dict[Action, Callable[[Transaction, str, int | None], Approval]] = {
    "approve": approval.approve,
    "reject": approval.reject,
    "retire": lambda db, name, version: approval.retire(db, name),
    "restore": approval.roll_back,
}


@dataclass(frozen=True)
class ShownVersion:
    skill: Skill
    current: Skill
    entry: HistoryEntry
    status: str
    suspension: str | None
    step: CurationStep | None
    """The step of curation that it is the text of."""
    tests: list[StoredEvaluation]
    view: str
    status_if_restored: str
    """What the skill would be, if a person went back to this version."""

    @property
    def is_current(self) -> bool:
        return self.skill.version == self.current.version


@dataclass(frozen=True)
class SkillDetail:
    """A version, with what has been found about it since it was admitted."""

    version: ShownVersion
    sources: list[str]
    """The ids of the episodes that it came from."""
    use: UseCounts
    holdout: Holdout
    is_proposed: bool
    """Whether a change to the skill waits."""
    barred: list[str]
    """The writes of a pipeline that `may_write` does not name."""
    origin: str | None
    """The folder or the URL that it was added from."""
    private: str | None
    """Why the version in use is kept out of `skills/` and of exports, if it is."""
    health: SkillHealth
    drift: list[str]
    """How its texts disagree."""
    faults: list[str]
    """Of a pipeline that an older Etude stored."""


@dataclass(frozen=True)
class SkillActivity:
    """The latest episodes, uses and feedback of a version, and how episodes pass through it."""

    source_count: int
    sources: list[EpisodeSummary]
    uses: list[Used]
    used: dict[int, UseCounts]
    """By version."""
    feedback: list[Feedback]
    problem: str | None
    """Why its folder cannot be loaded."""
    traffic: Traffic | None


@dataclass(frozen=True)
class PastVersion:
    entry: HistoryEntry
    status: str
    tests: list[StoredEvaluation]


@dataclass(frozen=True)
class VersionDiff:
    old: Skill
    new: Skill
    is_proposed: bool
    tests: list[StoredEvaluation]
    """Of the new one."""
    files: list[FileChange]


@dataclass(frozen=True)
class ReviewQueue:
    """One page of what waits for a person."""

    paging: Pagination
    versions: list[ShownVersion]
    steps: list[CurationStep]
    replays: dict[tuple[str, int], Traffic]
    """By name and version, for the proposed edits of pipelines."""


def find_version(opened: OpenLibrary, name: str, number: int = 0) -> ShownVersion:
    """Return a version of a skill, by default the one in use."""
    with opened.store.reading() as db:
        return _load(db, name, number)


def describe_skill(opened: OpenLibrary, name: str, number: int = 0) -> SkillDetail:
    with opened.store.reading() as db:
        version = _load(db, name, number)
        skill = version.skill
        tools = pipeline_of(skill).tools if skill.form == "pipeline" else []
        origin = db.versions.origins([name]).get(name)
        return SkillDetail(
            version,
            sorted(db.skills.sources_of(skill)),
            db.usage.version_tallies(name).get(skill.version, UseCounts()),
            Holdout(db.usage.holdout_trials(name, skill.version)),
            name in db.skills.pending_proposals(),
            [tool for tool in tools if not opened.policy.allows(tool)],
            origin.location if origin else None,
            db.clearances.private([name]).get(name),
            health_of(opened.store, name),
            edits.drift_of(db, skill, opened.policy),
            list(map(str, faults_in(pipeline_of(skill)))) if skill.form == "pipeline" else [],
        )


def recent_activity(opened: OpenLibrary, skill: Skill, count: int) -> SkillActivity:
    """Return up to `count` of a version's sources and uses. A pipeline is replayed too."""
    name = skill.name
    with opened.store.reading() as db:
        return SkillActivity(
            *db.episodes.search(0, count, source_of=name),
            db.usage.uses_of(name, skill.version, count),
            db.usage.version_tallies(name),
            db.feedback.by_skill(name).get(name, []),
            db.checkouts.problems().get(name),
            replayed(db, skill, opened.policy) if skill.form == "pipeline" else None,
        )


def version_history(opened: OpenLibrary, name: str) -> tuple[Skill, list[PastVersion]]:
    """Return the version in use and all versions, proposed ones too, newest first."""
    with opened.store.reading() as db:
        skill, tests = db.skills.find(name), db.evaluations.of_skill(name)
        return skill, [
            PastVersion(entry, _status_of(entry, skill), tests.get(entry.version, []))
            for entry in db.versions.history(name)
        ]


def compare_versions(
    opened: OpenLibrary, name: str, old: int | None, new: int | None
) -> VersionDiff:
    """Return how two versions differ: by default what is proposed, or else the last change."""
    with opened.store.reading() as db:
        current = db.skills.find(name).version
        waiting = [entry.version for entry in approval.proposals(db, name)]
        if new is None and waiting and old in (None, *waiting):
            old, new = current, old or waiting[0]
        if old is None and (old := approval.previous_version(db, name, current)) is None:
            raise EtudeError(f"{name} has no earlier or proposed version to compare with.")
        new = current if new is None else new
        before, after = db.skills.find_version(name, old), db.skills.find_version(name, new)
        tests = db.evaluations.of_skill(name).get(new, [])
    return VersionDiff(before, after, new in waiting, tests, difference(before, after))


def count_waiting(opened: OpenLibrary) -> int:
    return len(opened.store.catalogue.waiting())


def review_queue(opened: OpenLibrary, page: int, size: int) -> ReviewQueue:
    with opened.store.reading() as db:
        waiting = db.catalogue.waiting()
        paging = Pagination(len(waiting), size, page)
        shown = waiting[paging.part]
        versions = [_load(db, *item) for item in shown if isinstance(item, tuple)]
        edited = [v.skill for v in versions if v.skill.form == "pipeline" and not v.is_current]
        replays = {
            (skill.name, skill.version): replayed(db, skill, opened.policy, 1 / len(edited))
            for skill in edited
        }
    steps = [item for item in shown if isinstance(item, CurationStep)]
    return ReviewQueue(paging, versions, steps, replays)


def just_decided(
    opened: OpenLibrary, name: str, step: int
) -> tuple[list[Skill], list[CurationStep]]:
    """Return the skill and the step of curation that are named, each if there is one."""
    with opened.store.reading() as db:
        steps = db.curations.load() if step else []
        return db.skills.load(name=name), [found for found in steps if found.number == step]


def decide(
    opened: OpenLibrary,
    action: Action,
    name: str,
    version: int | None = None,
    view: str | None = None,
) -> Approval:
    """Carry out a person's decision. With a `view`, only if the skill is still as they saw it."""
    seen = None if view is None else Seen(name, version or 0, view)
    with opened.changing_skills(seen) as db:
        return _ACTIONS[action](db, name, version)


def approve_all(opened: OpenLibrary, versions: Mapping[str, int | None]) -> list[Approval]:
    """Approve these skills, each at a version if one is given. One mistake changes none."""
    with opened.changing_skills() as db:
        return [approval.approve(db, name, version) for name, version in versions.items()]


def _load(db: Transaction, name: str, number: int = 0) -> ShownVersion:
    current = db.skills.find(name)
    skill = current if number in (0, current.version) else db.skills.find_version(name, number)
    entry = next(past for past in db.versions.history(name) if past.version == skill.version)
    is_held_up = skill is current and skill.state == "candidate"
    suspension = suspensions(db).get(name) if is_held_up else None
    status = "suspended" if suspension else _status_of(entry, current)
    step = db.curations.proposing(name, skill.version)
    tests = db.evaluations.of_skill(name).get(skill.version, [])
    view = edits.view_of(db, name, skill.version)
    restored = _status_if_restored(db, skill)
    return ShownVersion(skill, current, entry, status, suspension, step, tests, view, restored)


def _status_if_restored(db: Transaction, skill: Skill) -> str:
    head = db.versions.head(skill.name)
    assert head
    after = approval.head_after_rollback(db, head, skill)
    return (
        "suspended" if (after.state, after.state_set_by) == ("candidate", MONITOR) else after.state
    )


def _status_of(entry: HistoryEntry, current: Skill) -> str:
    return current.state if entry.version == current.version else entry.mark or "replaced"
