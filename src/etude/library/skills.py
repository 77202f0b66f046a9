"""The skills as a whole: listing, finding, checking, adding and exporting them."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from etude.episodes.episode import Scope, applies
from etude.episodes.metadata import project_label
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.library.paging import Pagination
from etude.lifecycle.edits import drift_of
from etude.lifecycle.monitor import suspensions
from etude.location import project_among
from etude.progress import Progress, silently
from etude.skills.drift import advice_on_drift
from etude.skills.origin import is_git_url
from etude.skills.skill import Skill
from etude.store.catalogue import ListedSkill
from etude.store.evaluations import StoredEvaluation
from etude.store.usage import Holdout, UseCounts
from etude.workdir.export import ExportReport as ExportReport
from etude.workdir.export import export_skills
from etude.workdir.folder_import import AddReport as AddReport
from etude.workdir.folder_import import add_folders, update_from_origins
from etude.workdir.git import parse_source
from etude.workdir.three_way import Side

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
    origins: dict[str, str]
    """By name, the folder or the URL that it was added from."""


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


def list_skills(opened: OpenLibrary, scope: Scope | None = None) -> SkillList:
    """Return every skill or, given a scope, those that apply there."""
    within = _with_project_label(scope) if scope else None
    with opened.store.reading() as db:
        skills = sorted(db.skills.load(), key=lambda skill: STATES.index(skill.state))
        skills = [skill for skill in skills if within is None or applies(skill.scope, within)]
        names = {skill.name for skill in skills}
        return SkillList(
            skills,
            {name: reason for name, reason in suspensions(db).items() if name in names},
            db.skills.pending_proposals() & names,
            db.checkouts.problems(),
            {name: origin.location for name, origin in db.versions.origins().items()},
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
    active = opened.store.skills.load(state="active")
    return _with_project(_with_project_label(scope), [skill.scope for skill in active])


def _with_project_label(scope: Scope) -> Scope:
    return {**scope, "project": project_label(".")} if scope.get("project") == "." else scope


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
        drift = [(s, found) for s in skills for found in drift_of(db, s, opened.policy)]
    report = lint_skills(skills, progress)
    report.findings += [LintFinding(name, "unreadable", why) for name, why in unread.items()]
    report.findings += [
        LintFinding(skill.name, "drift", f"{found}. {advice_on_drift(skill).removesuffix('.')}")
        for skill, found in drift
    ]
    return report


def lint_paths(paths: list[Path], location: str, progress: Progress) -> "LintReport":
    """Check skill folders without opening the library, which only lends its settings."""
    from etude.curate.lint import lint_folders

    return lint_folders(paths, Path(location), progress)


def check_source(source: str) -> None:
    """Raise EtudeError unless it is a well-formed git URL, or a path that exists."""
    if is_git_url(source):
        parse_source(source)
    elif not Path(source).expanduser().exists():
        raise EtudeError(
            f"{source} does not exist. Name a skill's folder, a folder of them, or a git URL."
        )


def add_skills(
    opened: OpenLibrary,
    source: str | os.PathLike[str],
    scope: Scope,
    progress: Progress = silently,
    *,
    name: str | None = None,
    prefer: Side | None = None,
) -> AddReport:
    """Take in the skills of a folder or a git URL as a person's, and retest their callers."""
    report = add_folders(opened.store, os.fspath(source), scope, progress, name=name, prefer=prefer)
    report.callers = opened.retest_callers()
    return report


def update_skills(
    opened: OpenLibrary, names: Sequence[str], progress: Progress, prefer: Side | None
) -> AddReport:
    """Merge in what is new at the skills' origins, and retest their callers."""
    report = update_from_origins(opened.store, names, progress, prefer)
    report.callers = opened.retest_callers()
    return report


def index_skills(opened: OpenLibrary, progress: Progress) -> None:
    """Embed the new skills now, so that the first recall is quick."""
    from etude.recall.index import Index
    from etude.recall.skills import ActiveSkills

    Index(opened.store, ActiveSkills()).refresh(progress)


def export_active(
    opened: OpenLibrary,
    folder: Path,
    scope: Scope | None = None,
    progress: Progress = silently,
    *,
    dry_run: bool = False,
) -> ExportReport:
    """Write the active skills, or those that apply in a scope, as Agent Skills folders."""
    within = _with_project_label(scope) if scope else None
    return export_skills(opened.store, folder, within, progress, dry_run=dry_run)
