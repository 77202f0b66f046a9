"""Storing what is new in some logs. The work is divided by file."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from etude.episodes.bookmarks import Bookmark, stamp_of, unread
from etude.episodes.episode import Episode, Scope
from etude.episodes.intake import groups_in, in_scope, with_outcome
from etude.episodes.log import Log
from etude.episodes.reader import Location, ReadReport, check_any_read, logs_among, read_log
from etude.errors import EtudeError
from etude.learn.build import build_id
from etude.learn.executor import DividedWork, Executor, LocalExecutor, bundles
from etude.learn.report import Report
from etude.lifecycle.outcomes import add_episodes, add_timed
from etude.progress import Progress, silently
from etude.store.arrivals import Arrival
from etude.store.database import Store

STORED_TOGETHER = 8_000_000  # bytes of logs

# Episodes that their log does not date are ordered by when they were stored. So that this does not
# hang on who read which file first, the times are dealt out beforehand, in steps that a float adds
# exactly.
TICK = 2**-21  # seconds
BYTES_A_TICK = 64


@dataclass(frozen=True)
class LogReading:
    """How a person asked for logs to be read."""

    format: str | None = None
    scope: Scope = field(default_factory=dict)
    success: bool | None = None
    """Their word for the runs that have no outcome."""
    at: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Logs:
    locations: tuple[str, ...]
    reading: LogReading
    size: int = 1


@dataclass(frozen=True)
class LogFile:
    paths: tuple[str, ...]
    """One, or the pages of an export."""
    size: int
    key: str
    stored_at: float
    reading: LogReading
    among: int
    """How many files were named."""


@dataclass(frozen=True)
class ListedLog:
    due: list[LogFile]
    read: ReadReport


@dataclass
class Taken:
    read: ReadReport = field(default_factory=ReadReport)
    arrivals: Counter[Arrival] = field(default_factory=Counter)
    refusals: list[str] = field(default_factory=list)


def take_in(store: Store, given: Location | Iterable[object], scope: Scope, report: Report) -> None:
    """Store what is new among paths, episodes, or both."""
    for group in groups_in(given):
        if isinstance(group, list):
            read_logs(store, group, LogReading(scope=scope), report)
        else:
            report.episodes += add_episodes(store, in_scope(group, scope))


def read_logs(
    store: Store,
    locations: Sequence[Location],
    reading: LogReading,
    report: Report,
    progress: Progress = silently,
    executor: Executor | None = None,
) -> None:
    """Store the logs' new episodes. Raise EtudeError if no log could be read, now or before."""
    executor = executor or LocalExecutor(store, progress)
    # As a job of its own, the list is kept, and a worker that takes over hands out the same files.
    (listed,) = executor.do(LISTING, [Logs(tuple(map(str, locations)), reading)])
    refusals = []
    for taken in [Taken(listed.read), *executor.do(READING, listed.due)]:
        report.episodes += taken.arrivals
        report.read.files += taken.read.files
        report.read.files_in_part += taken.read.files_in_part
        report.read.problems += taken.read.problems
        report.read.left_out += taken.read.left_out
        report.read.unchanged += taken.read.unchanged
        refusals += taken.refusals
    check_any_read(len(listed.due) + listed.read.unchanged, refusals)


def _list_files(store: Store, asked: Sequence[Logs], progress: Progress) -> list[ListedLog]:
    (logs,), read = asked, ReadReport()
    sizes = logs_among(logs.locations, logs.reading.format, read)
    files = list(_planned(store, sizes, logs.reading))
    marks = store.rounds.load_bookmarks([file.key for file in files])
    stamps = {key: mark.stamp for key, mark in marks.items() if mark.stamp}
    due = [
        f for f in files if f.key not in stamps or stamps[f.key] != stamp_of(*map(Path, f.paths))
    ]
    read.unchanged = sum(len(f.paths) for f in files) - sum(len(f.paths) for f in due)
    return [ListedLog(due, read)]


def _planned(
    store: Store, sizes: dict[tuple[Path, ...], int], reading: LogReading
) -> Iterator[LogFile]:
    """Yield the files, keyed by their settings too: under others, a log gives other episodes."""
    patterns = [pattern.pattern for pattern in store.settings.redact]
    terms: list[object] = [reading.format, sorted(reading.scope.items()), reading.success, patterns]
    terms += [store.settings.retention_days, build_id("episodes")]
    ticks = {paths: size // BYTES_A_TICK + 1 for paths, size in sizes.items()}
    tick = int(reading.at / TICK) - sum(ticks.values())
    for paths, size in sizes.items():
        key = hashlib.sha256(ascii([os.path.realpath(paths[0]), terms]).encode()).hexdigest()[:32]
        yield LogFile(tuple(map(str, paths)), size, key, tick * TICK, reading, len(sizes))
        tick += ticks[paths]


def _read_files(store: Store, files: Sequence[LogFile], progress: Progress) -> list[Taken]:
    taken, done, total = Taken(), 0, sum(file.size for file in files)

    def advance(before: int, read: int) -> None:
        progress(READING.activity, min(before + read, total), total)

    def timed(bundle: Sequence[LogFile]) -> Iterator[tuple[Episode, float]]:
        nonlocal done
        for file in bundle:
            episodes = _new_in(file, before.get(file.key), taken, after, partial(advance, done))
            yield from ((episode, file.stored_at + n * TICK) for n, episode in enumerate(episodes))
            done += file.size
            advance(done, 0)
        check_any_read(bundle[0].among, taken.refusals)  # before their first episodes are stored

    for bundle in bundles(files, STORED_TOGETHER):
        before = store.rounds.load_bookmarks([file.key for file in bundle])
        after: dict[str, Bookmark] = {}
        taken.arrivals += add_timed(store, timed(bundle))
        if after:  # Last, so that a crash makes a log be read twice, and never not at all
            store.rounds.save_bookmarks(after)
    return [taken]


def _new_in(
    file: LogFile,
    old: Bookmark | None,
    taken: Taken,
    marks: dict[str, Bookmark],
    advance: Callable[[int], None],
) -> Iterator[Episode]:
    path, *pages = map(Path, file.paths)
    reading, (log, mark) = file.reading, unread(Log(path, tuple(pages)), old)
    if log is None:
        taken.read.unchanged += len(file.paths)
    else:
        episodes = in_scope(read_log(log, reading.format, taken.read, advance), reading.scope)
        try:
            yield from (
                episodes if reading.success is None else with_outcome(episodes, reading.success)
            )
        except EtudeError as refusal:
            taken.refusals.append(str(refusal))
            taken.read.problems.append(str(refusal))
            return
        mark = mark and mark.after(log)
    if mark and mark != old:
        marks[file.key] = mark


LISTING = DividedWork("list", "Looking for logs", list[Logs], list[ListedLog], _list_files, least=1)
READING = DividedWork("read", "Reading", list[LogFile], list[Taken], _read_files, least=500_000)
