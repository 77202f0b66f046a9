"""The stored episodes: listing, showing, judging and exporting them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from etude.episodes.atif_export import atif_from
from etude.episodes.episode import Episode, Scope, applies
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.library.paging import Pagination
from etude.lifecycle.outcomes import set_outcome
from etude.progress import Progress
from etude.store.episodes import EpisodeSummary
from etude.store.usage import Used

OUTCOMES = {"success": True, "failure": False, "unknown": None}


@dataclass(frozen=True)
class EpisodeFilter:
    """What an episode must match. An empty field lets all through."""

    outcome: str | None
    tool: str | None
    """A glob."""
    task: str | None
    skill: str | None
    """One that came from the episode."""
    scope: Scope


@dataclass(frozen=True)
class EpisodeDetail:
    id: str
    episode: Episode
    uses: list[Used]
    taught: list[str]
    """The skills that came from it."""


def list_episodes(opened: OpenLibrary, wanted: EpisodeFilter) -> list[EpisodeSummary]:
    """Return the episodes that match, newest first."""
    with opened.store.reading() as db:
        found = [row for row in db.episodes.summaries() if applies(wanted.scope, row.scope)]
        if wanted.task:
            ids = db.episodes.ids_with_task(wanted.task)
            found = [row for row in found if row.id in ids]
        if wanted.skill:
            ids = set(db.skills.sources_of(db.skills.find(wanted.skill)))
            found = [row for row in found if row.id in ids]
    if wanted.outcome:
        found = [row for row in found if row.success is OUTCOMES[wanted.outcome]]
    if glob := wanted.tool:
        found = [row for row in found if any(fnmatchcase(t, glob) for t in json.loads(row.tools))]
    return found


def search_episodes(
    opened: OpenLibrary,
    words: str,
    outcome: str,
    source_of: str,
    used_by: str,
    page: int,
    size: int,
) -> tuple[list[EpisodeSummary], Pagination]:
    """Return one page of the episodes that match, which the database finds without loading all."""
    total, rows = opened.store.episodes.search(
        (max(page, 1) - 1) * size,
        size,
        search=words,
        outcomes=[OUTCOMES[outcome]] if outcome else [],
        source_of=source_of,
        used_by=used_by,
    )
    return rows, Pagination(total, size, page)


def show_episode(opened: OpenLibrary, start: str) -> EpisodeDetail:
    """Return the episode whose id starts so."""
    with opened.store.reading() as db:
        id = db.episodes.find_id(start)
        (episode,) = db.episodes.load([id])
        return EpisodeDetail(id, episode, db.usage.uses_in(id), db.skills.learned_from(id))


def judge_episodes(
    opened: OpenLibrary, starts: Sequence[str], outcome: str, progress: Progress
) -> tuple[list[str], dict[str, str]]:
    """Set outcomes as a person's word, and learn again.

    Returns the episodes' ids and, by name, how each skill changed.
    """
    from etude.library.learning import run_round  # The learners are slow to import

    with opened.store.writing() as db:
        ids = sorted({db.episodes.find_id(start) for start in starts})
        for id in ids:
            set_outcome(db, id, OUTCOMES[outcome])
    admissions = run_round(opened, progress=progress).admissions
    return ids, {new.skill.name: new.change for new in admissions if new.change != "unchanged"}


def choose_episodes(opened: OpenLibrary, starts: Sequence[str], wanted: EpisodeFilter) -> list[str]:
    """Return the ids to export: those that match, among the named ones if any are named."""
    with opened.store.reading() as db:
        named = {db.episodes.find_id(start) for start in starts}
    chosen = [row.id for row in list_episodes(opened, wanted) if not named or row.id in named]
    if not chosen:
        raise EtudeError("No episode matches, so nothing was exported. See `etude episodes`.")
    return chosen


def trajectories(opened: OpenLibrary, ids: Sequence[str]) -> Iterator[tuple[str, object]]:
    """Yield each episode's id and its ATIF trajectory, loading a few at a time."""
    with opened.store.reading() as db:
        for episode in db.episodes.load(ids):
            yield episode.id, atif_from(episode)


def write_trajectories(
    opened: OpenLibrary, ids: Sequence[str], folder: Path, progress: Progress
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for done, (id, trajectory) in enumerate(trajectories(opened, ids)):
        text = json.dumps(trajectory, indent=2, ensure_ascii=False)
        (file := folder / f"{id}.json").touch(0o600)  # for its owner alone, as the database is
        file.write_text(f"{text}\n", "utf-8", "backslashreplace")
        progress("Exporting", done, len(ids))
