"""Options that a command needs for one folder: it nearly always has them there, and seldom else."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from etude.learn.lessons.effects import command_name, telling_words
from etude.learn.lessons.events import in_project
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, grouped
from etude.learn.lessons.prose import code, cue_words, lesson_name
from etude.learn.lessons.risks import risks_in
from etude.learn.lessons.shell import ASSIGNMENT, ShellStep, is_option, is_path
from etude.learn.lessons.steps import StepRun, step_runs
from etude.skills.cue import Cue

MIN_SEEN = 3  # conversations. Nothing need have failed, so two could be chance.
MIN_SHARE_INSIDE, MAX_SHARE_OUTSIDE = 0.85, 0.15


def option_lessons(history: History) -> Iterator[Lesson]:
    runs = [run for run in step_runs(history) if run.worked and _folders(run)]
    for name, own in grouped(runs, _command).items():
        inside: defaultdict[tuple[str, str], list[StepRun]] = defaultdict(list)
        for run in own:
            for option in _options(run.step):
                for folder in _folders(run):
                    inside[option, folder].append(run)
        explained: list[tuple[str, str]] = []
        # The folder that explains most runs comes first, and of equals the narrowest.
        for option, folder in sorted(inside, key=lambda k: (-len(inside[k]), -len(k[1]), k)):
            having = inside[option, folder]
            is_new = not any(option == o and _overlap(folder, f) for o, f in explained)
            if is_new and _count(having) >= MIN_SEEN and _is_needed(option, folder, own):
                explained.append((option, folder))
                yield _lesson(name, option, folder, having)


def _command(run: StepRun) -> tuple[str, ...]:
    """Return the start of the step's name that comes before any option's value."""
    words = {word for option in _options(run.step) for word in option.split()}
    program, *rest = command_name(run.step)
    return program, *(word for word in rest if word not in words)


def _options(step: ShellStep) -> list[str]:
    """Return the assignments and the options, each with its value.

    A switch is left out. It may change the job, as `-c` does by only compiling.
    """
    words, found = telling_words(step), []
    for word, following in zip(words, [*words[1:], "-"], strict=True):
        if "=" in word and (is_option(word) or ASSIGNMENT.match(word)):
            found.append(word)
        elif is_option(word) and not is_option(following) and not is_path(following):
            found.append(f"{word} {following}")
    return list(dict.fromkeys(found))


def _folders(run: StepRun) -> set[str]:
    """Return each path that the step names, with the folders around it."""
    if any(step.program == "cd" for step in run.scene):
        return set()
    paths = [PurePosixPath(path) for word in run.step.paths if (path := in_project(word))]
    return {str(folder) for path in paths for folder in (path, *path.parents[:-1])}


def _overlap(first: str, second: str) -> bool:
    return f"{first}/".startswith(f"{second}/") or f"{second}/".startswith(f"{first}/")


def _count(runs: Sequence[StepRun]) -> int:
    return len({run.conversation for run in runs})


def _is_needed(option: str, folder: str, runs: Sequence[StepRun]) -> bool:
    inside = [run for run in runs if folder in _folders(run)]
    outside = [run for run in runs if folder not in _folders(run)]

    def having(among: Sequence[StepRun]) -> list[StepRun]:
        return [run for run in among if option in _options(run.step)]

    last = max(run.conversation for run in having(inside))
    since = [run for run in inside if run.conversation > last]
    return (
        _count(outside) >= MIN_CONVERSATIONS
        and _count(since) < MIN_CONVERSATIONS
        and _count(having(inside)) >= MIN_SHARE_INSIDE * _count(inside)
        and _count(having(outside)) <= MAX_SHARE_OUTSIDE * _count(outside)
    )


def _lesson(name: tuple[str, ...], option: str, folder: str, runs: Sequence[StepRun]) -> Lesson:
    command, place = code(name), code([folder])
    words = f"For {place}, run {command} with {code([option])}."
    return Lesson(
        name=lesson_name("option", [*name, option.replace("=", " ")]),
        identity=["option", name, option, folder],
        when=f"you run {command} for {place}",
        do=f"add {code([option])}",
        words=words,
        use=f"running {command} for {place}",
        cue=Cue(brief=words, command=name, path=folder, without=cue_words(option.split())),
        seen=[run.run.place for run in runs],
        summary="It had that option there, and seldom elsewhere,",
        risks=risks_in((ShellStep((*name, *option.split())),)),
    )
