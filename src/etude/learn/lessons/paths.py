"""Paths that agents keep trying and that do not exist, with the one that does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath

from etude.learn.lessons.effects import only_looks
from etude.learn.lessons.events import CommandRun, HarnessCall, LogPlace, SessionEvent, in_project
from etude.learn.lessons.failures import ABSENT
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, conversations_in
from etude.learn.lessons.prose import code, lesson_name
from etude.skills.cue import Cue

LOOKS_AHEAD = 6  # paths, among which the agent finds the one that it meant
MIN_SEEN_ALONE = 3  # conversations, for a wrong path that has no right one


@dataclass(frozen=True)
class PathUse:
    place: LogPlace
    path: PurePosixPath
    exists: bool


def path_uses(events: Sequence[SessionEvent]) -> Iterator[PathUse]:
    """Yield each use of a path that shows whether it exists. A search that works shows nothing."""
    for event in events:
        if isinstance(event, HarnessCall) and event.path:
            path = PurePosixPath(event.path)
            if event.error is None and (path.suffix or path.name.startswith(".")):
                yield PathUse(event.place, path, exists=True)
            elif event.error and ABSENT.search(event.error):
                yield PathUse(event.place, path, exists=False)
        elif isinstance(event, CommandRun) and all(map(only_looks, event.steps)):
            yield from _in_a_command(event)


def path_lessons(history: History) -> Iterator[Lesson]:
    misses: defaultdict[PurePosixPath, list[PathUse]] = defaultdict(list)
    found: defaultdict[PurePosixPath, list[PathUse]] = defaultdict(list)
    for stretch in history.stretches:
        uses = list(path_uses(stretch))
        for at, use in enumerate(uses):
            for path in _with_folders(use.path):
                if use.exists:  # Only what happened since counts
                    misses.pop(path, None)
                    found.pop(path, None)
                else:
                    misses[path].append(use)
            if not use.exists:
                for wrong, right in _stand_ins(use, uses[at + 1 : at + 1 + LOOKS_AHEAD]):
                    found[wrong].append(right)
    # Files that are missing from a folder do not show that the folder is.
    absent = {path for path, uses in misses.items() if any(use.path == path for use in uses)}
    for path in sorted(absent):
        if absent.isdisjoint(path.parents):
            yield _lesson(path, misses[path], [u for u in found[path] if u.path not in absent])


@lru_cache(maxsize=10_000)
def _with_folders(path: PurePosixPath) -> tuple[PurePosixPath, ...]:
    return path, *path.parents[:-1]


def _in_a_command(run: CommandRun) -> Iterator[PathUse]:
    errors = [line for line in run.output[:5] if ABSENT.search(line)]
    for word in (word for step in run.steps for word in step.arguments):
        if word.startswith("-") or not (path := in_project(word)):
            continue
        if run.failure and any(f"{path}:" in line.replace("'", "") for line in errors):
            yield PathUse(run.place, PurePosixPath(path), exists=False)
        elif _is_read(run, word) and not errors:
            yield PathUse(run.place, PurePosixPath(path), exists=True)


def _is_read(run: CommandRun, word: str) -> bool:
    """Return whether the word is a file at the end of a command that worked: `cat a.txt`."""
    return not run.failure and word == run.steps[-1].words[-1] and word in run.steps[-1].paths


def _stand_ins(miss: PathUse, later: Sequence[PathUse]) -> Iterator[tuple[PurePosixPath, PathUse]]:
    """Yield the missing path with the like one that was opened next, and so too their folders."""
    wrong = miss.path
    for use in later:
        same_stem = (use.path.parent, use.path.stem) == (wrong.parent, wrong.stem)
        if use.exists and use.path != wrong and (same_stem or use.path.name == wrong.name):
            yield wrong, use
            if not same_stem:
                yield wrong.parent, PathUse(use.place, use.path.parent, exists=True)
            return


def _lesson(path: PurePosixPath, misses: Sequence[PathUse], found: Sequence[PathUse]) -> Lesson:
    seen, wrong = [use.place for use in misses], code([str(path)])
    rights = {use.path for use in found}
    words, doubt = f"{wrong} does not exist.", None
    if len(rights) == 1:
        right = code([str(found[0].path)])
        words, do = f"{wrong} does not exist; look in {right}.", f"look in {right}"
    else:
        do = "look elsewhere"
        if MIN_CONVERSATIONS <= len(conversations_in(seen)) < MIN_SEEN_ALONE:
            doubt = "no right path was seen to take its place"
    return Lesson(
        name=lesson_name("no-path", path.parts[-2:]),
        identity=["path", str(path)],
        when=f"you look for {wrong}",
        do=do,
        words=words,
        use=f"looking for {wrong}",
        cue=Cue(brief=words, path=str(path)),
        seen=seen,
        summary="It was looked for in vain",
        doubt=doubt,
    )
