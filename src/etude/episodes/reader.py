"""From the paths that a person names to episodes."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from etude.episodes.episode import Episode, Scope, checked_scope
from etude.episodes.files import logs_at
from etude.episodes.log import Log
from etude.episodes.pages import group_pages
from etude.episodes.readers.format import Format
from etude.episodes.readers.recognition import KNOWN, Recogniser
from etude.errors import EtudeError
from etude.progress import Progress, silently

Location = str | os.PathLike[str]

FORMATS = tuple(sorted(format.name for format in KNOWN))

MAX_QUOTED = 5  # problems in one error or warning
MAX_OPENING_FAULTS = 1000  # bad lines before the first record of a known format


@dataclass
class ReadReport:
    """What was read, and what was left out and why."""

    files: Counter[str] = field(default_factory=Counter)
    """How many files of each format."""
    files_in_part: Counter[str] = field(default_factory=Counter)
    """How many more were read, but had a run that lacks its request, a call or another part."""
    problems: list[str] = field(default_factory=list)
    """Bad lines, incomplete runs and refused files, each with its place and cause."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many sound records held nothing to learn from, by reason."""
    unchanged: int = 0
    """How many files were passed over, since the library has read all that they hold."""


def stream_episodes(
    locations: list[Location],
    report: ReadReport,
    *,
    format: str | None = None,
    progress: Progress = silently,
) -> Iterator[Episode]:
    """Yield episodes one at a time. Raises EtudeError if the locations hold none at all."""
    sizes = logs_among(locations, format, report)
    done, total, refusals = 0, sum(sizes.values()), []

    def advance(before: int, taken: int) -> None:
        progress("Reading", min(before + taken, total), total)

    for paths, size in sizes.items():
        try:
            yield from read_log(Log(paths[0], paths[1:]), format, report, partial(advance, done))
        except EtudeError as refusal:
            refusals.append(str(refusal))
            report.problems.append(str(refusal))
        done += size
        advance(done, 0)
    check_any_read(len(sizes), refusals)


def check_readable(locations: list[str], format: str | None) -> None:
    """Raise EtudeError if they hold no episode. A pipe is trusted: looking would empty it."""
    if not any(
        Path(location).is_fifo() or Path(location).is_char_device() for location in locations
    ):
        next(stream_episodes([*locations], ReadReport(), format=format), None)


def logs_among(
    locations: Sequence[Location], format: str | None, report: ReadReport
) -> dict[tuple[Path, ...], int]:
    """Return each log's files and size. Raises EtudeError for none, or for no such format."""
    _format_named(format)
    found = [path for location in locations for path in logs_at(location, report.left_out)]
    if not found:
        raise EtudeError("No log was named. Give a file, a folder or a glob.")
    by_real_path = {os.path.realpath(path): path for path in found}
    return {paths: sum(map(_size, paths)) for paths in group_pages([*by_real_path.values()])}


def read_log(
    log: Log, format: str | None, report: ReadReport, advance: Callable[[int], None]
) -> Iterator[Episode]:
    """Yield one log's episodes, and add what was read and left out to the report.

    Raises EtudeError if the file is refused, which may be after some of its episodes.
    """
    recogniser, count = Recogniser(log, _format_named(format)), 0

    def watch(taken: int) -> None:
        if log.faults > MAX_OPENING_FAULTS and not log.entry.size:
            raise EtudeError(_explain_no_episodes(log, None))
        advance(taken)

    try:
        for episode in recogniser.episodes(log.entries(watch)):
            count += 1
            yield episode
        if not (count or log.offset) or not recogniser.format:
            raise EtudeError(_explain_no_episodes(log, recogniser.format))
        log.format = recogniser.format.name
        files = report.files_in_part if log.is_partial else report.files
        files[log.format] += 1 + len(log.pages)
    except (EtudeError, OSError) as error:
        cause = f"{error.strerror}. Check the file" if isinstance(error, OSError) else error
        file = f"{log.file}, one of {1 + len(log.pages)} pages" if log.pages else log.path
        place = f"{file}, after {count} episodes" if count else file
        raise EtudeError(f"{place}: {cause}.") from None
    finally:
        report.left_out += log.left_out
        if count or log.offset:
            report.problems += log.problems
            if log.unlisted:
                report.problems.append(f"{log.path}: {log.unlisted} more bad lines")


def check_any_read(files: int, refusals: list[str]) -> None:
    """Raise EtudeError if every file was refused."""
    if len(refusals) == files:
        summary = f"None of the {files} files could be read:\n" if files > 1 else ""
        raise EtudeError(summary + _first_problems(refusals))


def read_episodes(
    path: Location, *, format: str | None = None, scope: Scope | None = None
) -> list[Episode]:
    """The episodes in a log file, a folder of logs, or a glob. Warns of what it cannot read."""
    report, labels = ReadReport(), checked_scope(scope)
    episodes = list(stream_episodes([path], report, format=format))
    if report.problems:
        warnings.warn(f"Etude could not read:\n{_first_problems(report.problems)}", stacklevel=2)
    return [e.model_copy(update={"scope": {**e.scope, **labels}}) for e in episodes]


def _explain_no_episodes(log: Log, format: Format | None) -> str:
    """Return why a log gave no episode, and what to do about it."""
    if log.hint:
        return log.hint
    first_fault = f" ({log.problems[0]})" if log.problems else ""
    if not log.entry.size and not log.faults:
        return "it is empty. Give a log that holds at least one run"
    if format is None and not log.entry.size:
        return f"it is not a log that Etude can read{first_fault}. Give JSON, JSON Lines or CSV"
    if format is None:
        kind = "CSV" if log.is_table else "JSON"
        return (
            f"it is {kind}, but not a log in a known format{first_fault}. The simplest is one run "
            f'a line, as {{"messages": [...]}}; the formats are {", ".join(FORMATS)}'
        )
    if first_fault:
        return f"no run could be read as {format.name}{first_fault}. Mend it, or check the format"
    reasons = "; ".join(f"{reason}: {count}" for reason, count in log.left_out.items())
    reasons = f" ({reasons})" if reasons else ""
    return (
        f"read as {format.name}, it holds no reply from an agent{reasons}. "
        "Check the format, and that the log includes the model's responses"
    )


def _format_named(name: str | None) -> Format | None:
    if name is None:
        return None
    for format in KNOWN:
        if format.name == name.lower().replace("_", "-"):
            return format
    raise EtudeError(f"There is no log format {name!r}. Choose one of {', '.join(FORMATS)}.")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0  # reading it reports the cause


def _first_problems(problems: list[str]) -> str:
    more = [f"and {len(problems) - MAX_QUOTED} more"] if len(problems) > MAX_QUOTED else []
    return "\n".join(problems[:MAX_QUOTED] + more)
