"""The stepper for programs. It yields each call, and is sent that call with its result.

It performs no I/O, so the results may come from live tools or from a recording. A refusal or a
limit ends the run from outside the sandbox, where no `except` can reach it.
"""

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from etude.dsl.functions import Missing, Unsure, Value
from etude.dsl.phrases import listed
from etude.dsl.terms import expr
from etude.episodes.episode import Call
from etude.episodes.redaction import is_redacted
from etude.episodes.results import data_in
from etude.errors import EtudeError
from etude.runtime.arguments import called_by_name, check_arguments, parameters_of, slot_bindings
from etude.runtime.causes import Cause
from etude.runtime.checks import error_of, leaves, text_of_leaves
from etude.runtime.driver import run_pipeline
from etude.runtime.matching import clock
from etude.runtime.preconditions import check_results
from etude.runtime.sandbox.builtins import MODULE, OUTSIDE, PREFIX
from etude.runtime.sandbox.interpreter import (
    MAX_MESSAGE,
    Crashed,
    SandboxCall,
    Stopped,
    Stopwatch,
    execute,
    limit_message,
)
from etude.runtime.sandbox.linker import Linked
from etude.runtime.stepper import MAX_ERROR_SHOWN, Done, HandBack, NextCalls
from etude.settings import Limits
from etude.skills.call_graph import implements, pipeline_of, program_of
from etude.skills.preconditions import FILE_NAME as PRECONDITIONS
from etude.skills.preconditions import Shape, parse_preconditions
from etude.skills.program import CALL_TOOL, HAND_BACK
from etude.skills.skill import Skill
from etude.text import lexicon
from etude.tools.policy import Policy
from etude.tools.toolbox import ProgramCall

MAY_HAVE_WORKED = lexicon.regex("failures.may_have_worked", re.IGNORECASE)

Parameters = Mapping[str, Sequence[str]]
"""For each tool, the names of its parameters in order, for arguments given by position."""


@dataclass(frozen=True)
class Failed(HandBack):
    """The program raised an error, or passed a limit."""

    is_bug: bool = True
    """False if the error was a tool's, or one that the program raises on purpose."""


@dataclass(frozen=True)
class Returned(Done):
    entered: tuple[str, ...] = ()
    """The names of the skills that were called."""


ProgramEnding = Returned | HandBack
ProgramSteps = Generator[Call, Call, ProgramEnding]


def run_linked(
    linked: Linked,
    arguments: Mapping[str, Value],
    parameters: Parameters,
    policy: Policy,
    limits: Limits,
) -> ProgramSteps:
    """Run a program, or a pipeline with its slots as arguments. Close it if you stop early."""
    if linked.missing:
        reason = f"it needs {listed(linked.missing)}, which was not given"
        return HandBack(reason, is_final=True, cause=Cause.TOOL_MISSING)
    run = _Run(linked, parameters, policy, Stopwatch(limits))
    follow = run.program if linked.skill.form == "program" else run.pipeline
    try:
        result = yield from follow(linked.skill, arguments)
        return Returned(result, None, tuple(dict.fromkeys([linked.skill.name, *run.entered])))
    except Crashed as error:
        return Failed(str(error), cause=error.cause, is_bug=error.is_bug)
    except Stopped as stop:
        is_final = stop.cause is Cause.WRITE_NOT_ALLOWED
        return HandBack(str(stop), is_final=is_final, cause=stop.cause)


def drive(
    steps: ProgramSteps, answer: Callable[[Call], Call | HandBack]
) -> tuple[ProgramEnding, list[Call]]:
    """Return how a run ends and the calls made, with `answer` making each call or refusing it."""
    made: list[Call] = []
    with closing(steps):
        try:
            call = next(steps)
            while isinstance(answered := answer(call), Call):
                made.append(answered)
                call = steps.send(answered)
        except StopIteration as end:
            return end.value, made
    return answered, made


@dataclass
class _Run:
    """One run of a skill.

    All the skills that it calls share its limits and its record of writes.
    """

    linked: Linked
    parameters: Parameters
    policy: Policy
    stopwatch: Stopwatch
    calls: int = 0
    writes: set[str] = field(default_factory=set)
    entered: list[str] = field(default_factory=list)
    failures: dict[str, Call] = field(default_factory=dict)
    """By the message that the program got."""
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    asked: str = ""
    unchecked: list[Call] = field(default_factory=list)

    def program(self, skill: Skill, given: Mapping[str, Value]) -> Generator[Call, Call, Value]:
        """Yield a program's calls, and return its result."""
        main = program_of(skill)
        _check_arguments(skill, given)
        callees = self.linked.skills.items()
        methods = (_shapes_of(callee) for _, callee in callees if implements(callee))
        self.shapes = _shapes_of(skill) or next(filter(None, methods), {})
        self.asked = text_of_leaves(dict(given))
        programs = {
            name: program_of(callee) for name, callee in callees if callee.form == "program"
        }
        requests = execute("_main", _plain_data(given), programs | {"_main": main}, self.stopwatch)
        with closing(requests):
            answer = None
            while True:
                try:
                    request = requests.send(answer)
                except StopIteration as end:
                    result, entered = end.value
                    self.entered += [callee.name for name, callee in callees if name in entered]
                    self._check_results()
                    return result
                answer = yield from self._answer(request)

    def pipeline(self, skill: Skill, given: Mapping[str, Value]) -> Generator[Call, Call, Value]:
        """Yield a pipeline's calls, and return its result."""
        pipeline = called_by_name(pipeline_of(skill))
        self.entered.append(skill.name)
        _check_arguments(skill, given)
        known = slot_bindings(skill, given) | {expr("today"): clock()}
        run = run_pipeline(pipeline, known, self.policy)
        made: list[Call] | None = None
        while True:
            try:
                due = self.stopwatch.timed(partial(run.send, made))
            except StopIteration as stop:
                end: Done | HandBack = stop.value
                break
            assert isinstance(due, NextCalls)
            made = []
            for call in due.calls:
                made.append((yield from self._make(call)))
        if isinstance(end, HandBack):
            raise Stopped(end.reason, end.cause)
        return end.result

    def _answer(self, request: SandboxCall) -> Generator[Call, Call, Value]:
        """Return the value of a call that left the sandbox, or the error to raise there."""
        name, positional = request.name, request.positional
        if name.startswith(PREFIX):
            name = name.removeprefix(PREFIX)
            if name not in (HAND_BACK, CALL_TOOL):
                return self.stopwatch.timed(partial(self._compute, name, request))
        if name == HAND_BACK:
            reason = " ".join(map(str, (*positional, *request.named.values())))
            raise Stopped(reason[:MAX_MESSAGE].rstrip(".") or "it handed back")
        if skill := self.linked.skills.get(name):
            given = _by_name(name, list(parameters_of(skill)), positional, request.named)
            return (yield from self.pipeline(skill, given))
        if name == CALL_TOOL and positional:
            name, positional = str(positional[0]), positional[1:]
        if name not in self.linked.tools:
            raise Crashed(f"it calls {name}, which the sandbox does not have")
        given = _by_name(name, self.parameters.get(name, ()), positional, request.named)
        try:
            call = ProgramCall(name=name, arguments=given)
        except ValidationError:
            raise Crashed(f"the arguments of {name} are not plain data") from None
        made = yield from self._make(call)
        result = made.result or ""
        if made.failed and self.policy.is_write(name) and MAY_HAVE_WORKED.search(result):
            reason = f"{name} failed, and may have taken effect: {result[:MAX_ERROR_SHOWN]}"
            raise Stopped(reason, Cause.TOOL_FAILED)
        if not made.failed:
            return data_in(result)
        message = f"{name} failed: {result}"
        self.failures[message] = made
        return RuntimeError(message)

    def _compute(self, name: str, request: SandboxCall) -> Value:
        """Return what a function of the module `sandbox` gives, or the error to raise there."""
        if name == "error_kind":
            failed = self.failures.get(str(*request.positional[:1]))
            return failed and error_of(failed)
        if name not in OUTSIDE:
            raise Crashed(f"`{MODULE}` has no {name}")
        try:
            return OUTSIDE[name](*request.positional, **request.named)
        except Unsure as doubt:
            error_type = LookupError if isinstance(doubt, Missing) else ValueError
            return error_type(str(doubt))
        except Exception as error:  # A program may pass anything
            raise Crashed(f"{name} cannot take these arguments: {error}") from None

    def _make(self, call: Call) -> Generator[Call, Call, Call]:
        """Yield a call that passes the policy and the checks, and return it with its result."""
        if not self.policy.allows(call.name):
            raise Stopped(
                f"{call.name} is a write, and may_write does not name it", Cause.WRITE_NOT_ALLOWED
            )
        if self.calls >= self.stopwatch.limits.calls:
            raise Crashed(limit_message("calls", self.stopwatch.limits))
        self.calls += 1
        if is_write := self.policy.is_write(call.name):
            self._check_results()
            if call.key in self.writes:
                raise Stopped(
                    f"{call.name} would be called twice with the same arguments",
                    Cause.WRITE_REPEATED,
                )
            self.writes.add(call.key)
            for path, value in leaves(call.arguments):
                if isinstance(value, str) and is_redacted(value):
                    raise Stopped(
                        f"the {path} for {call.name} is a secret that was not kept",
                        Cause.PRECONDITION_FAILED,
                    )
        made = yield call
        if is_write and made.result is None:
            raise Stopped(
                f"{call.name} was called, and whether it took effect is not known",
                Cause.OUTCOME_UNKNOWN,
            )
        if made.name in self.shapes:
            self.unchecked.append(made)
        return made

    def _check_results(self) -> None:
        """Raise `Stopped` if a new result is unlike the examples'.

        Another scope's implementation may call other tools, so only known ones are checked.
        """
        calls, self.unchecked = self.unchecked, []
        try:
            check_results(self.shapes, calls, self.asked, clock())
        except Unsure as doubt:
            raise Stopped(str(doubt), Cause.PRECONDITION_FAILED) from None


def _shapes_of(skill: Skill) -> Mapping[str, Shape]:
    """Return, by tool, the shapes of results in a skill's preconditions."""
    if (content := skill.files.get(PRECONDITIONS)) is None:
        return {}
    try:
        return parse_preconditions(content, f"{skill.name}/{PRECONDITIONS}").results or {}
    except EtudeError as error:
        raise Stopped(str(error).rstrip("."), Cause.PRECONDITION_FAILED) from None


def _check_arguments(skill: Skill, given: Mapping[str, Value]) -> None:
    try:
        check_arguments(skill, given)
    except EtudeError as error:
        raise Crashed(str(error).rstrip(".")) from None


def _by_name(
    callee: str, names: Sequence[str], positional: Sequence[Value], named: Mapping[str, Value]
) -> dict[str, Value]:
    """Return a call's arguments by name, or raise `Crashed` if those by position do not fit."""
    given = dict(zip(names, positional, strict=False))
    if len(given) < len(positional) or given.keys() & named.keys():
        takes = f"takes {listed(names)}" if names else "takes no argument by position"
        raise Crashed(f"{callee} {takes}. Give its arguments by name")
    return _plain_data(given | dict(named))


def _plain_data(arguments: Mapping[str, Value]) -> dict[str, Value]:
    try:
        return dict(to_jsonable_python(dict(arguments)))
    except (PydanticSerializationError, ValueError) as error:
        raise Crashed(f"an argument is not plain data: {error}") from None
