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
    actor: CallExecutor, dialogue: Dialogue, tools: Sequence[ToolSpec], reminders: Mapping[str, str]
) -> Work[tuple[bool, str]]:
    """Whether the model says that it reached the goal, and its answer or why it did not."""
    seen: Counter[str] = Counter()
    while True:
        asked = NextTurn("act", "agent", reminders, actor.conversation_so_far, tools)
        try:
            turn = yield from dialogue.next_turn(asked)
        except BadReply as error:
            return False, str(error).rstrip(".")
        if not turn.calls:
            actor.turns.append(turn)
            gave_up = _GAVE_UP.match(turn.text)
            return not gave_up, turn.text[gave_up.end() :].rstrip(".") if gave_up else turn.text
        yield from actor.for_model(turn)
        seen[did := repr([(call.key, call.result) for call in actor.turns[-1].calls])] += 1
        if seen[did] >= MAX_SAME_TURNS:
            return False, f"the model kept calling {turn.calls[0].name} with no new result"
