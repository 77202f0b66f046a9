"""A program's tests: a call, and the task that says what must come of it."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue, TypeAdapter
from pydantic_core import to_jsonable_python

from etude.episodes.episode import OWN_CALL_PREFIX, Call, Episode, Frozen, Scope, Turn
from etude.lifecycle.outcomes import add_episodes
from etude.runtime.sandbox.programs import Failed
from etude.skills.program import function_name
from etude.skills.skill import PERSON, Skill
from etude.store.database import Store
from etude.text.python import expression_in
from etude.tools.environment import Task

FAILURES = "failures"
"""The suite of the runs in which a program crashed in use."""

_ARGUMENTS = TypeAdapter(dict[str, JsonValue])


@dataclass(frozen=True, eq=False)
class ProgramCase:
    call: Call
    """Of the program, by the name that callers use."""
    ground: Episode | Task
    """A recorded run, whose writes and answer it must match, or a task that has a check."""
    is_seen: bool = False
    """Whether the program's writer saw it. It must still pass, and is no evidence."""
    read_only: tuple[str, ...] = ()
    """The environment's, if the run was made in one. The library's own list may not name them."""

    @property
    def request(self) -> str:
        return self.ground.task if isinstance(self.ground, Episode) else self.ground.request

    @property
    def is_failure(self) -> bool:
        """A crash in use. Nothing says what was right, so it need only not crash again."""
        return isinstance(self.ground, Episode) and not self.ground.success

    @property
    def run(self) -> Episode:
        """Every stored case has one."""
        assert isinstance(self.ground, Episode)
        return self.ground


class _Kept(Frozen):
    call: Call
    is_seen: bool = False
    read_only: tuple[str, ...] = ()


def written(call: Call) -> str:
    return f"{call.name}({', '.join(f'{k}={v!r}' for k, v in call.arguments.items())})"


def parse_call(text: str, parameters: Mapping[str, Sequence[str]]) -> Call | str:
    """Return a call of one of these functions with plain values, or what is wrong with the text."""
    try:
        node = expression_in(text.strip(" \n`")).body
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            raise ValueError
        values = list(map(ast.literal_eval, node.args))
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in node.keywords}
        names = parameters.get(node.func.id)
        if names is None:
            return f"the call must be of {' or '.join(parameters)}, and is of {node.func.id}"
        given = dict(zip(names, values, strict=False)) | named
        if len(given) < len(values) + len(named) or not given.keys() <= set(names):
            return f"{node.func.id} takes {', '.join(names) or 'no arguments'}"
        return Call(name=node.func.id, arguments=_ARGUMENTS.validate_python(given))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return "the call must be one call with plain values, such as f(size=2, name='Ann')"


def episode_of(request: str, calls: Sequence[Call], reply: str, scope: Scope) -> Episode:
    """Return a program's run, its calls marked as Etude's own so that no learner learns from it."""
    own = (call.model_copy(update={"id": f"{OWN_CALL_PREFIX}{n}"}) for n, call in enumerate(calls))
    turns = [Turn(role="user", text=request), *(Turn(role="assistant", calls=(c,)) for c in own)]
    turns.append(Turn(role="assistant", text=reply))
    return Episode(turns=tuple(turns), scope=dict(scope), success=True, judged_by="check")


def note_failure(
    store: Store,
    skill: Skill,
    arguments: Mapping[str, JsonValue],
    made: Sequence[Call],
    end: Failed,
    scope: Scope,
) -> None:
    """Keep a run in which a learned program crashed, so that the next round repairs it."""
    if end.is_bug and skill.author != PERSON:
        call = Call(name=function_name(skill.name), arguments=to_jsonable_python(arguments))
        run = episode_of(written(call), made, f"It failed: {end.reason}", scope)
        add_cases(
            store, FAILURES, [ProgramCase(call, run.model_copy(update={"success": False}), True)]
        )


def load_suites(store: Store) -> dict[str, list[ProgramCase]]:
    """Return the tests of each program in each scope, as recorded runs."""
    suites: dict[str, list[ProgramCase]] = {}
    with store.reading() as db:
        for suite, id, findings in db.studies.load_tests():
            kept = _Kept.model_validate(findings)
            for run in db.episodes.load([id]):
                suites.setdefault(suite, []).append(
                    ProgramCase(kept.call, run, kept.is_seen, kept.read_only)
                )
    return suites


def add_cases(
    store: Store, suite: str, cases: Sequence[ProgramCase], replaces: bool = False
) -> None:
    """Store the cases, and as episodes the runs that Etude made itself. The rest are stored."""
    runs = [(case, case.ground) for case in cases if isinstance(case.ground, Episode)]
    add_episodes(store, [run for _, run in runs if all(t.by_etude for t in run.turns if t.calls)])
    redactor = store.redactor()
    with store.writing() as db:
        if replaces:
            db.studies.drop_tests(suite)
        for case, run in runs:
            # A secret among the arguments must become the placeholder that the run holds.
            asked = redactor.episode(Episode(turns=(Turn(role="assistant", calls=(case.call,)),)))
            kept = _Kept(call=asked.calls[0], is_seen=case.is_seen, read_only=case.read_only)
            db.studies.add_test(
                suite, redactor.episode(run).id, kept.model_dump(exclude_defaults=True)
            )
