"""The skills as a whole: listing, finding, checking, adding and exporting them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from etude.episodes.episode import Scope, applies
from etude.episodes.metadata import project_label
from etude.library.opened import OpenLibrary
from etude.library.paging import Pagination
from etude.lifecycle.monitor import suspensions
from etude.location import project_among
from etude.progress import Progress, silently
from etude.skills.skill import Skill
from etude.store.catalogue import ListedSkill
from etude.store.evaluations import StoredEvaluation
from etude.store.usage import Holdout, UseCounts
from etude.workdir.export import ExportReport, export_skills
from etude.workdir.folder_import import AddReport, add_folders

if TYPE_CHECKING:  # These modules need numpy, which is slow to import
    from etude.curate.lint import LintReport
    from etude.recall.collection import Document

STATES = ("active", "candidate", "suspended", "retired")


@dataclass(frozen=True)
class SkillList:
    skills: list[Skill]
    """Active ones first, and retired ones last."""
    suspended: dict[str, str]
    """By name, the reason."""
    proposed: set[str]
    """The names of those for which a change waits."""
    unread: dict[str, str]
    """By name, why a folder of `skills/` cannot be loaded."""


@dataclass(frozen=True)
class SkillPage:
    """One page of a search. The mappings are by a skill's name."""

    rows: list[ListedSkill]
    paging: Pagination
    states: dict[str, str]
    counts: Counter[str]
    """How many match in each state, whichever state was asked for."""
    used: dict[str, list[UseCounts]]
    tests: dict[str, StoredEvaluation]
    trials: dict[str, Holdout]
    proposed: set[str]
    unread: dict[str, str]


def list_skills(opened: OpenLibrary) -> SkillList:
    with opened.store.reading() as db:
        skills = sorted(db.skills.load(), key=lambda skill: STATES.index(skill.state))
        return SkillList(
            skills, suspensions(db), db.skills.pending_proposals(), db.checkouts.problems()
        )


def search_skills(
    opened: OpenLibrary, words: str, state: str, form: str, order: str, page: int, size: int
) -> SkillPage:
    """Return a page of the skills that match. An empty filter lets all through.

    The `order` is "name", "effect" (worst first), or else the best match or the most used.
    """
    with opened.store.reading() as db:
        suspended, tests = suspensions(db), db.evaluations.latest()
        states = {
            name: "suspended" if name in suspended else its_state
            for name, its_state, its_form in db.catalogue.search(words)
            if form in ("", its_form)
        }
        names = [name for name in states if state in ("", states[name])]
        if order == "name":
            names.sort(key=str.casefold)
        elif order == "effect":
            holdouts = db.usage.holdouts().items()
            effects = {name: effect.value for name, held in holdouts if (effect := held.effect)}
            effects |= {name: test.effect for name, test in tests.items()}
            names.sort(key=lambda name: (name not in effects, effects.get(name, 0)))
        elif not words:
            uses = db.usage.times_called_for()
            names.sort(key=lambda name: (STATES.index(states[name]), -uses[name]))
        paging = Pagination(len(names), size, page)
        rows = db.catalogue.listed(names[paging.part])
        return SkillPage(
            rows,
            paging,
            states,
            Counter(states.values()),
            {row.name: list(db.usage.version_tallies(row.name).values()) for row in rows},
            tests,
            {row.name: Holdout(db.usage.holdout_trials(row.name, row.version)) for row in rows},
            db.skills.pending_proposals(),
            db.checkouts.problems(),
        )


def recall_here(
    opened: OpenLibrary, text: str, k: int, scope: Scope, progress: Progress, *, episodes: bool
) -> tuple[list[tuple["Document", float]], list[Scope]]:
    """Search the active skills, or the episodes, in the scope and the current folder's project.

    Returns the matches with their scores, and the scope of each document that was not searched.
    """
    from etude.recall.episodes import StoredEpisodes
    from etude.recall.index import Index
    from etude.recall.skills import ActiveSkills

    index = Index(opened.store, StoredEpisodes() if episodes else ActiveSkills())
    scopes = [document.scope for document in index.documents()]
    scope = _with_project(scope, scopes)
    elsewhere: list[Scope] = [other for other in scopes if not applies(other, scope)]
    return index.search(text, k, scope, progress), elsewhere


def agent_scope(opened: OpenLibrary, scope: Scope) -> Scope:
    """Return the scope of an agent in the current folder, which `project=.` stands for."""
    if scope.get("project") == ".":
        scope = {**scope, "project": project_label(".")}
    active = opened.store.skills.load(state="active")
    return _with_project(scope, [skill.scope for skill in active])


def _with_project(scope: Scope, known: Sequence[Scope]) -> Scope:
    return {**project_among({other.get("project") for other in known}, Path.cwd()), **scope}


def agent_tools(
    opened: OpenLibrary, scope: Scope, *, with_contributions: bool = False
) -> list[Callable[..., str]]:
    """Return the tools with which an agent uses skills and, if asked, teaches and keeps facts."""
    from etude.agent.disclosure import skill_tools

    tools = skill_tools(opened.store, opened.solver.indexes.skills, scope)
    if with_contributions:
        from etude.agent.feedback_tools import contribution_tools

        tools += contribution_tools(opened.advisor, scope)
    return tools


def lint_library(opened: OpenLibrary, progress: Progress) -> "LintReport":
    """Check the skills that are not retired, and report the folders that cannot be loaded."""
    from etude.curate.lint import LintFinding, lint_skills

    with opened.store.reading() as db:
        skills = [skill for skill in db.skills.load() if skill.state != "retired"]
        unread = db.checkouts.problems()
    report = lint_skills(skills, progress)
    report.findings += [LintFinding(name, "unreadable", why) for name, why in unread.items()]
    return report


def lint_paths(paths: list[Path], location: str, progress: Progress) -> "LintReport":
    """Check skill folders without opening the library, which only lends its settings."""
    from etude.curate.lint import lint_folders

    return lint_folders(paths, Path(location), progress)


def add_skills(
    opened: OpenLibrary, path: Path, scope: Scope, progress: Progress = silently
) -> AddReport:
    """Take in skill folders as a person's, and retest the programs that call them."""
    report = add_folders(opened.store, path, scope, progress)
    report.callers = opened.retest_callers()
    return report


def index_skills(opened: OpenLibrary, progress: Progress) -> None:
    """Embed the new skills now, so that the first recall is quick."""
    from etude.recall.index import Index
    from etude.recall.skills import ActiveSkills

    Index(opened.store, ActiveSkills()).refresh(progress)


def export_active(
    opened: OpenLibrary, folder: Path, scope: Scope | None = None, progress: Progress = silently
) -> ExportReport:
    """Write the active skills, or those that apply in a scope, as Agent Skills folders."""
    return export_skills(opened.store, folder, scope or None, progress)
