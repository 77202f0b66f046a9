"""Learning from logs. `run_round` makes every round."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from etude.episodes.discovery import find_transcripts
from etude.episodes.episode import Episode, Scope
from etude.episodes.reader import Location, check_readable
from etude.errors import EtudeError
from etude.learn.executor import Executor
from etude.learn.guides import GuideDraft
from etude.learn.intake import LogReading, read_logs, take_in
from etude.learn.report import Learned, Report
from etude.learn.round import learn
from etude.library.coding.brief import prepare_cues
from etude.library.opened import OpenLibrary, open_for_run
from etude.llm.models import Models
from etude.progress import Progress, silently
from etude.settings import FILE_NAME, changed_settings, split_globs
from etude.store.database import library_exists
from etude.tools.environment import load_environment
from etude.verify.postconditions import Bench

_NEWS = {"active": "is active", "retired": "is retired"}


@dataclass(frozen=True, kw_only=True)
class LogSource:
    """Logs, and how to read them."""

    paths: Sequence[str]
    format: str | None
    scope: Scope
    success: bool | None = None
    """The outcome of runs that have none."""
    client: str | None = None
    """A coding agent, whose transcripts of this project are read too."""


def run_round(
    opened: OpenLibrary,
    report: Report | None = None,
    progress: Progress = silently,
    *,
    models: Models | None = None,
    only: Collection[str] | None = None,
    bench: Bench | None = None,
    executor: Executor | None = None,
) -> Report:
    """Derive the skills, perhaps `only` some forms, from the stored episodes, and retest callers.

    Without `models`, no model is asked.
    """
    learning = opened.store.settings.learning
    if only is not None:
        forms = tuple(form for form in learning.forms if form in only)
        learning = learning.model_copy(update={"forms": forms})
    report = learn(
        opened.store,
        [],
        opened.policy,
        Report() if report is None else report,
        progress,
        models=models,
        learning=learning,
        bench=bench,
        executor=executor,
    )
    opened.retest_callers()
    prepare_cues(opened.store)
    return report


def news_in(report: Report) -> list[str]:
    """Return a line for a log about each skill that a round put to use, changed or retired."""
    return [
        f"{admission.skill.name} is retired: the runs no longer support it. See `etude learn`."
        if admission.change == "withdrawn"
        else f"{admission.skill.name} {_NEWS[admission.skill.state]} ({admission.change})."
        for admission in report.admissions
        if admission.change != "unchanged" and admission.skill.state in _NEWS
    ]


def learn_from(
    opened: OpenLibrary, given: Location | Iterable[Location] | Iterable[Episode], scope: Scope
) -> Report:
    """Store these logs or episodes, and run a round with the library's models."""
    report = Report()
    take_in(opened.store, given, scope, report)
    return run_round(opened, report, models=opened.models)


def learn_from_logs(
    location: str,
    source: LogSource,
    progress: Progress,
    *,
    read_only: list[str] | None,
    may_write: list[str] | None,
    model: str | None,
    writer: str | None,
    environment: str | None,
    is_dry: bool,
    is_queued: bool,
) -> tuple[Learned, list[str]]:
    """Read what is new in the logs, learn here or on the workers, and save the two lists of tools.

    Returns what was learned, and a note if the settings changed.
    """
    paths = list(source.paths)
    if source.client:
        paths += map(str, find_transcripts(source.client, Path.cwd()))
    if not library_exists(location):
        if not paths:
            raise EtudeError(
                "Name a log to learn from, as in `etude learn runs.jsonl`, or use --from."
            )
        check_readable(paths, source.format)  # A bad log leaves no new library
    reading = LogReading(source.format, dict(source.scope), source.success)
    globs = {"read_only": read_only, "may_write": may_write}
    world = load_environment(environment) if environment else None
    with open_for_run(location, model, read_only, may_write, is_dry=is_dry) as opened:
        if is_queued:
            from etude.library.jobs.learning import ask_to_learn  # It needs the `worker` extra

            notes = _save_globs(opened, location, globs)  # first, since the workers read them
            return ask_to_learn(opened.store, paths, reading, progress), notes
        report, models = Report(), opened.models.with_writer(writer)
        if paths:
            read_logs(opened.store, paths, reading, report, progress)
        limits = opened.store.settings.programs
        bench = Bench(opened.policy, limits, world, source.scope) if world else None
        run_round(opened, report, progress, models=models.dry() if is_dry else models, bench=bench)
        return Learned.of(report), [] if is_dry else _save_globs(opened, location, globs)


def draft_guide(
    opened: OpenLibrary,
    intent: str,
    starts: Sequence[str],
    name: str | None,
    scope: Scope,
    progress: Progress,
) -> GuideDraft:
    """Have a model draft a guide from the episodes whose ids start so. Nothing is stored yet."""
    with opened.store.reading() as db:
        ids = dict.fromkeys(db.episodes.find_id(start) for start in starts)
        episodes = list(db.episodes.load(list(ids)))
    progress("Drafting", 0, 1)
    return GuideDraft(opened.store, opened.models, intent, episodes, name, scope)


def _save_globs(
    opened: OpenLibrary, location: str, given: Mapping[str, list[str] | None]
) -> list[str]:
    """Save the lists that differ from the settings, and return a line about them if any do."""
    store = opened.store
    changes = {
        name: list(split_globs(globs))
        for name, globs in given.items()
        if globs is not None and split_globs(globs) != getattr(store.settings, name)
    }
    if not changes:
        return []
    store.change_settings(lambda text: changed_settings(text, changes))
    place = "the team's settings" if store.url else Path(location, FILE_NAME)
    return [f"Saved {' and '.join(changes)} in {place}."]
