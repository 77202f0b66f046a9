"""ReAct: the model calls tools and reads their results until it has an answer."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from etude.agent.executor import CallExecutor
from etude.llm.errors import BadReply
from etude.llm.questions import NextTurn, ToolSpec
from etude.memory.dialogue import Dialogue
from etude.tools.effects import Work

MAX_SAME_TURNS = 3

_GAVE_UP = re.compile(r"\W*FAILED\b\W*")


def react(
    executor: CallExecutor,
    dialogue: Dialogue,
    tools: Sequence[ToolSpec],
    reminders: Mapping[str, str],
) -> Work[tuple[bool, str]]:
    """Return whether the model says that it reached the goal, and its answer or why it did not."""
    seen: Counter[str] = Counter()
    while True:
        asked = NextTurn("act", "agent", reminders, executor.conversation_so_far, tools)
        try:
            turn = yield from dialogue.next_turn(asked)
        except BadReply as error:
            return False, str(error).rstrip(".")
        if not turn.calls:
            executor.turns.append(turn)
            if gave_up := _GAVE_UP.match(turn.text):
                return False, turn.text[gave_up.end() :].rstrip(".")
            return True, turn.text
        yield from executor.for_model(turn)
        did = repr([(call.key, call.result) for call in executor.turns[-1].calls])
        seen[did] += 1
        if seen[did] >= MAX_SAME_TURNS:
            return False, f"the model kept calling {turn.calls[0].name} with no new result"
