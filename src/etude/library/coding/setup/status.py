"""What `etude status` reports: the set-up, what was learned, and what was added to prompts."""

from dataclasses import dataclass, field
from pathlib import Path

from etude.errors import EtudeError
from etude.library.coding.learner import is_learning
from etude.library.coding.setup.diagnosis import (
    STEPS,
    Activity,
    Installation,
    activity_of,
    problems_at,
)
from etude.library.coding.spool import Spool, SpoolStep
from etude.library.opened import OpenLibrary
from etude.llm.models import NO_MODEL
from etude.recall.embedder import load_embedder
from etude.skills.skill import Skill
from etude.store.usage import Used

MAX_USES = 200


@dataclass
class SetupStatus:
    library: Path
    installations: list[Installation]
    activity: dict[SpoolStep, Activity]
    queued: int
    is_learning: bool
    is_open: bool = False
    has_pipelines: bool = False
    pipelines: list[str] = field(default_factory=list)
    """The active ones."""
    episodes: int = 0
    lessons: list[Skill] = field(default_factory=list)
    """The active strategies."""
    waiting: list[str] = field(default_factory=list)
    """The skills that are candidates, or have a proposed change."""
    added: list[Used] = field(default_factory=list)
    """Newest first."""
    problems: list[str] = field(default_factory=list)


def status_of(library: Path, installations: list[Installation]) -> SetupStatus:
    spool = Spool(library)
    activity = {step: activity_of(spool, step) for step in STEPS}
    status = SetupStatus(library, installations, activity, len(spool.queued()), is_learning(spool))
    status.problems += [problem for found in installations for problem in found.problems]
    if library.exists():
        try:
            _read_library(status)
        except EtudeError as error:
            status.problems.append(str(error))
        said = tuple(status.problems)
        status.problems += [problem for problem in problems_at(spool) if not problem.endswith(said)]
    is_unread = library.exists() and not status.is_open
    if not (installations or status.has_pipelines or is_unread):
        status.problems.insert(
            0,
            "No coding agent here uses Etude. "
            "Run `etude install claude-code` or `etude install codex`.",
        )
    status.problems = list(dict.fromkeys(status.problems))
    return status


def _read_library(status: SetupStatus) -> None:
    store = OpenLibrary(status.library, NO_MODEL).store
    with store.reading() as db:
        skills = db.skills.load()
        candidates = {skill.name for skill in skills if skill.state == "candidate"}
        status.waiting = sorted(candidates | db.skills.pending_proposals())
        status.episodes = db.episodes.count()
        status.added = db.usage.recent("hook", MAX_USES)
    status.lessons = [s for s in skills if (s.form, s.state) == ("strategy", "active")]
    status.has_pipelines = any(skill.form == "pipeline" for skill in skills)
    status.pipelines = [s.name for s in skills if (s.form, s.state) == ("pipeline", "active")]
    status.is_open = True
    name = store.settings.embedder
    # Hooks never download it, so this is where a missing one is fetched.
    if status.installations and name and not load_embedder(name, store.folder):
        status.problems.append(
            f"The embedder {name} is not available, so only lessons that share a word with a "
            'prompt are found. Run this again when online, or set embedder = "" in etude.toml.'
        )
