"""Naming the moments at which skills are used, so that their episodes can be found later."""

import uuid
from collections.abc import Iterator, Sequence

from etude.episodes.episode import Scope, Turn
from etude.serialisation import digest
from etude.store.uses import Occasion, Way


def at_turn(way: Way, turns: Sequence[Turn], scope: Scope, conversation: str | None) -> Occasion:
    """Return the occasion of a conversation's next turn.

    Give the conversation as the client has it, without what Etude adds to a user's message.
    """
    anchors = list(request_anchors(turns)) or [digest()]
    thread = thread_of(anchors[0] if conversation is None else conversation, scope)
    position = sum(turn.role != "system" for turn in turns)
    return Occasion(way, scope, thread, anchors[-1], position, conversation is not None)


def at_prompt(session: str, prompt: str, scope: Scope) -> Occasion:
    """Return the occasion of a prompt, where a hook sees only that and its session's id."""
    return Occasion("hook", scope, thread_of(session, scope), prompt_anchor(session, prompt), 0)


def at_view(name: str, scope: Scope) -> Occasion:
    """Return the occasion of a model viewing a skill.

    A tool knows nothing of its caller. The next episode that holds such a call is taken.
    """
    return Occasion("view", scope, uuid.uuid4().hex, view_anchor(name))


def at_task(way: Way, task: str, scope: Scope, conversation: str | None) -> Occasion:
    """Return the occasion of a task that Etude does itself."""
    thread = thread_of(uuid.uuid4().hex if conversation is None else conversation, scope)
    return Occasion(way, scope, thread, next(request_anchors([Turn(role="user", text=task)])))


def thread_of(conversation: str, scope: Scope) -> str:
    return digest(str(conversation), sorted(scope.items()))


def request_anchors(turns: Sequence[Turn]) -> Iterator[str]:
    """Yield a digest of the conversation up to each of the user's messages.

    It is of the user's words alone, since advice changes the system prompt from turn to turn.
    """
    anchor = ""
    for turn in turns:
        if turn.role == "user":
            yield (anchor := digest(anchor, " ".join(turn.text.split())))


def request_start(turns: Sequence[Turn]) -> int:
    """Return the place of the first turn after the user's last message."""
    return max((at + 1 for at, turn in enumerate(turns) if turn.role == "user"), default=0)


def turn_keys(turns: Sequence[Turn], scope: Scope, conversation: str | None) -> dict[str, int]:
    """Return the place of each of the agent's turns since the user last spoke, by a key.

    A key is a digest of all that came before the turn, so it stays as the conversation grows. The
    instructions and the calls' ids are left out, since clients rewrite them.
    """
    keys, start = {}, request_start(turns)
    before = [(t.text, [call.key for call in t.calls]) for t in turns[:start] if t.role != "system"]
    key = digest(thread_of(conversation or "", scope), before)
    for at, turn in enumerate(turns[start:], start):
        if turn.role == "assistant":
            keys[key] = at
        if turn.role != "system":
            key = digest(key, turn.text, [(call.key, call.result) for call in turn.calls])
    return keys


def prompt_anchor(session: str, prompt: str) -> str:
    return digest("prompt", session, " ".join(prompt.split()))


def view_anchor(name: str) -> str:
    return digest("view", name.strip())
