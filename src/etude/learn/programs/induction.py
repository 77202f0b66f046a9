"""A program for one kind of task: written from a run, tested on others, and corrected."""

from collections.abc import Sequence
from contextlib import suppress

from etude.episodes.episode import Episode
from etude.learn.programs.bindings import MAX_QUESTIONS, REPLY_TOKENS, Binder, BoundCall
from etude.learn.programs.kinds import to_show
from etude.learn.programs.repair import REVISIONS, Tests
from etude.learn.programs.workshop import Workshop
from etude.learn.programs.writer import ProgramRevision, ProgramWriter
from etude.llm.errors import NotAsked
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.tools.environment import Task
from etude.verify.cases import ProgramCase
from etude.verify.gate import ENOUGH_TASKS


def induce(shop: Workshop, models: Models, kind: Sequence[Episode]) -> None:
    shown = to_show(kind)
    source, seen = shown[0], {key for run in shown for key in (run.task, shop.bench.task_in(run))}
    grounds, tools = shop.grounds_for(source.task, kind)
    unseen = len(set(map(shop.bench.task_in, grounds)) - seen)
    is_allowed = shop.may_replay or isinstance(grounds[0], Task)
    if unseen < ENOUGH_TASKS or not is_allowed:  # No program could pass, so none is paid for
        if shop.has_tools_of(kind):
            shop.findings.refusals.append(
                f"No program for tasks such as {source.task[:60]!r}: testing one takes "
                f"{ENOUGH_TASKS} other tasks of its kind, and the environment has fewer."
            )
        elif shop.may_replay:  # It names no kind, so that a log of many rare ones gets one line
            shop.findings.refusals.append(
                f"No program for the rarer kinds of task: testing one takes {ENOUGH_TASKS} other "
                "tasks of its kind. Learn from more logs, or name an --environment."
            )
        return
    repairer = shop.repairer(kind[0].id, kind, tools)
    writer = ProgramWriter(models, repairer.namespace, tools, shown)
    repairer.progress("Writing a program", 0, 1)
    try:
        functions, call = repairer.named(*writer.induce())
    except NotAsked:
        _count_the_rest(models, source, unseen)
        return
    if functions:  # If not, a skill that is in use does this task already
        first = ProgramCase(call, source, is_seen=True)
        binder = Binder(repairer.entry(functions, call), [first], models, source.id, tools)
        tests = Tests(first, grounds, binder, shop.bench, seen)
        version = repairer.repaired(repairer.tested(functions, tests), tests, writer)
        shop.hand_in(repairer.bundle, version, version.skills, [run.id for run in shown])


def _count_the_rest(models: Models, run: Episode, tasks: int) -> None:
    """Count the most that repairing a program could cost, since a dry run has none to test."""
    told = transcript(run, models.prompt_tokens // 2)
    for number in range(REVISIONS):
        with suppress(NotAsked):
            models.ask(
                Question("hone", "learner", {"runs": f"{number} {told * 3}"}, ProgramRevision)
            )
    for number in range(min(tasks, MAX_QUESTIONS)):
        data = {"requests": f"{run.id} {number} {run.task * 4}"}
        with suppress(NotAsked):
            models.ask(Question("bind", "learner", data, BoundCall, max_tokens=REPLY_TOKENS))
