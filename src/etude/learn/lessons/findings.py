"""Findings that a project's checks keep making, known by the form of a diagnostic.

A lesson names the rules and quotes no message, so a tool's output cannot speak through it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from etude.dsl.phrases import listed
from etude.learn.lessons.effects import command_name, job_of
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, grouped
from etude.learn.lessons.prose import code, lesson_name
from etude.learn.lessons.risks import risks_in, risks_of_quoting
from etude.learn.lessons.shell import ShellStep
from etude.learn.lessons.steps import Head, StepRun, step_runs
from etude.skills.cue import Cue

MAX_RULES = 6
MIN_SHARE = 0.03  # of the conversations that ran the command
NOTE_LINES = 12  # after a diagnostic, among which a compiler may name its rule

LOCATION = re.compile(r"(?:--> )?[^\s:(]+\.\w+[:(]\[?\d+|\d+:\d+\s")
NAME = r"@?[A-Za-z][\w/:-]{2,48}"
# The forms of a rule's name in a diagnostic, the least ambiguous first.
RULES = (
    re.compile(r"(?:^|[\s\[(])([A-Z]{1,4}\d{3,5})(?=[\]):]| [\[A-Za-z`'\"]|$)(?!.*\(\w+\)$)"),
    re.compile(rf"\s[(\[](?:-W)?({NAME})[)\]]$"),
    re.compile(rf"^\d+:\d+\s.*\s\s({NAME})$"),
    re.compile(r"\s([A-Za-z]+(?:/[A-Za-z]+){1,2})(?::| ━| FIXABLE)"),
)
RULE_IN_NOTE = re.compile(rf"^= .*#\[\w+\(({NAME})\)\]")


def finding_lessons(history: History) -> Iterator[Lesson]:
    runs = list(step_runs(history))
    reports: defaultdict[str, list[StepRun]] = defaultdict(list)
    for line in grouped(runs, lambda run: id(run.run)).values():
        for rule in set(rules_in(line[0].run.output)):
            reports[rule] += line
    # In `format && lint`, the one that reports a rule is the one that is there most often.
    by_command: defaultdict[Head, dict[str, list[StepRun]]] = defaultdict(dict)
    for rule, own in sorted(reports.items()):
        counts = Counter(command_name(run.step) for run in own)
        name = max(counts, key=lambda n: (counts[n], job_of(ShellStep(n)) == "lint"))
        by_command[name][rule] = [run for run in own if command_name(run.step) == name]
    for name, rules in by_command.items():
        ran = len({run.conversation for run in runs if command_name(run.step) == name})
        seen = Counter({rule: len({run.conversation for run in rules[rule]}) for rule in rules})
        least = max(MIN_CONVERSATIONS, MIN_SHARE * ran)
        if usual := [rule for rule, count in seen.most_common(MAX_RULES) if count >= least]:
            yield _lesson(name, sorted(usual), [run for rule in usual for run in rules[rule]])


def rules_in(lines: Sequence[str]) -> Iterator[str]:
    """Yield the rule of each diagnostic: a line with a place in a file, in it or under it."""
    last = -NOTE_LINES
    for at, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=False)):
        if LOCATION.match(line) or following.startswith("--> "):
            last = at
            if found := next(filter(None, (form.search(line) for form in RULES)), None):
                yield found[1]
        elif at - last < NOTE_LINES and (found := RULE_IN_NOTE.match(line)):
            yield found[1]


def _lesson(name: Head, rules: Sequence[str], runs: Sequence[StepRun]) -> Lesson:
    command, named = code(name), listed([code([rule]) for rule in rules])
    words = f"{command} often reports {named}. Avoid such findings as you write."
    return Lesson(
        name=lesson_name("findings-of", name),
        identity=["findings", name],
        when="you write code",
        do=f"avoid what {command} reports as {named}",
        words=words,
        use="writing code, linting or fixing a finding",
        cue=Cue(brief=words),
        seen=[run.run.place for run in runs],
        summary="One of them was reported",
        risks=risks_in((ShellStep(name),)) | risks_of_quoting(" ".join(rules)),
    )
