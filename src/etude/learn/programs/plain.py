"""The short question that a trained writer is asked, and its answer, which is Python alone.

Training and learning share it, so a change here is a change for every adapter that exists.
"""

import ast
import json
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

from etude.episodes.episode import Call, Episode, Turn
from etude.learn.programs.code import Functions, text_of, unfenced
from etude.learn.programs.signatures import Signatures
from etude.llm.questions import Question, Text
from etude.llm.transcripts import transcript
from etude.text.python import module_in
from etude.verify.cases import written

REPLY_TOKENS = 1000


def question(
    runs: Sequence[Episode], tools: Signatures, skills: Iterable[str], tokens: int
) -> Question[Text]:
    """Return the question. The first run is the one to do again, and may be only a request."""
    used = {call.name for run in runs for call in run.calls}
    others = replace(tools, stubs={k: line for k, line in tools.stubs.items() if k not in used})
    first, *rest = (as_script(run, tokens // len(runs)) for run in runs)
    data = {
        "tools": str(others),
        "skills": "\n\n".join(skills),
        "other_runs": "\n\n".join(rest),
        "task": first,
    }
    given = {name: text for name, text in data.items() if text}
    return Question("write", "writer", given, Text, max_tokens=REPLY_TOKENS)


def answer(functions: Functions, call: Call) -> str:
    return f"{text_of(functions.values())}\n{written(call)}".strip()


def call_in(reply: str) -> str:
    """Return the reply's last statement."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.unparse(module_in(unfenced(reply)).body[-1])
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return ""


def only_asked(request: str) -> Episode:
    return Episode(turns=(Turn(role="user", text=request),))


def as_script(run: Episode, tokens: int) -> str:
    """Return its calls as Python and all else as comments, which is nearly a function already."""
    calls = {
        f"Call: {call.name}({json.dumps(call.arguments, ensure_ascii=False)})": written(call)
        for call in run.calls
    }
    return "\n".join(calls.get(line, f"# {line}") for line in transcript(run, tokens).split("\n"))
