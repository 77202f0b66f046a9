"""In the Responses API a request may name an earlier response in place of repeating it.

The provider has never seen one that Etude made, so that name is replaced by what it stands for.
The names of the provider's own are looked up only to record the whole conversation.
"""

import json
import re
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from cachetools import LRUCache

from etude.episodes.episode import Episode, Turn
from etude.episodes.tool_definitions import offered_functions
from etude.episodes.values import Malformed, Record, at, text_of
from etude.library.traffic.wire.protocol import arguments_text
from etude.library.traffic.wire.responses import OWN_ITEM, OWN_RESPONSE, address_of, items_of
from etude.store.database import Store

MAX_HELD = 64 * 1024 * 1024
OVERHEAD = 300  # bytes that an entry takes, apart from its items
MAX_WAIT_SECONDS, POLL_SECONDS = 2, 0.05
ROUTES = re.compile(r"/responses(/compact|/input_tokens)?/?$")
OWN_NAMES = OWN_ITEM.encode(), OWN_RESPONSE.encode()
LEFT_OUT = re.compile(r"\[(image|file|audio)\]")
"""An episode keeps only a mark of these."""


class Chains:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = LRUCache[str, str](MAX_HELD, getsizeof=_size)
        self._lock = threading.Lock()

    def remember(self, request: Record, reply: Record) -> None:
        """Keep a reply, under its names, with the request's input: all that came before it."""
        if request.get("store") is False:
            return
        output = reply.get("output") or []
        if name := _conversation_of(request) or reply.get("id"):
            self._hold(str(name), [*items_of(request), *output])
        for item in filter(_is_own, output):
            self._hold(item["id"], [item])

    def earlier(self, request: Record) -> list[Any]:
        """Return the items that the provider holds for a request."""
        if conversation := _conversation_of(request):
            return self._recalled(conversation) or []
        if not (previous := request.get("previous_response_id")):
            return []
        if (items := self._recalled(previous)) is None:
            raise Malformed("it goes on from a response that did not pass through here")
        return items

    def spelled_out(self, request: Record) -> Record:
        """Return the request without the names that only Etude knows."""
        spelled, items = dict(request), items_of(request)
        previous = str(request.get("previous_response_id"))
        if _follows_own(request) and (
            earlier := self._recalled(previous) or self._recorded(previous, request)
        ):
            del spelled["previous_response_id"]
            items = earlier + items
        elif not any(map(_is_own, items)):
            return request
        return spelled | {"input": [self._nameless(i) if _is_own(i) else i for i in items]}

    def awaited(self, request: Record) -> Record | None:
        """Return a request spelled out, once another proxy has stored the response that it names.

        Returns None if it names none of Etude's, or that does not come in time.
        """
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while _follows_own(request) and time.monotonic() < deadline:
            if not _follows_own(spelled := self.spelled_out(request)):
                return spelled
            time.sleep(POLL_SECONDS)
        return None

    def _nameless(self, item: Record) -> Record:
        """Return a call without its id, by which the provider would look for its reasoning."""
        whole = item if "call_id" in item else (self._recalled(item["id"]) or [None])[0]
        return {key: value for key, value in whole.items() if key != "id"} if whole else item

    def _hold(self, name: str, items: list[Any]) -> None:
        text = json.dumps(items)
        with self._lock:
            self._held.pop(name, None)
            if _size(text) <= MAX_HELD:
                self._held[name] = text

    def _recalled(self, name: object) -> list[Any] | None:
        with self._lock:
            held = self._held.get(str(name))
        return None if held is None else list(json.loads(held))

    def _recorded(self, name: str, request: Record) -> list[Any]:
        """Return the items after a restart, from the episode in the name, if it lost nothing."""
        mark = name.removeprefix(OWN_RESPONSE).partition("_")[0]
        with self._store.reading() as db:
            id = db.episodes.id_at(mark)
            episode = next(db.episodes.load([id] if id else []), None)
        turns = _up_to(episode, mark) if episode else []
        if any(LEFT_OUT.search(turn.text) for turn in turns):
            return []
        if turns and turns[0].role == "system" and turns[0].text == _instructions(request):
            turns = turns[1:]
        functions = offered_functions(request)
        return [item for turn in turns for item in _items(turn, functions)]


def _size(text: str) -> int:
    return OVERHEAD + len(text)


def _instructions(request: Record) -> str:
    return text_of(request.get("instructions"))


def _conversation_of(request: Record) -> Any:
    return at(request, "conversation", "id") or request.get("conversation")


def _follows_own(request: Record) -> bool:
    return str(request.get("previous_response_id")).startswith(OWN_RESPONSE)


def _is_own(item: Any) -> bool:
    return str(at(item, "id")).startswith(OWN_ITEM)


def _up_to(episode: Episode, mark: str) -> list[Turn]:
    """Return the turns as they stood at a mark, or none if a secret was redacted since."""
    marks, place = episode.prefix_ids(), 0
    for index, turn in enumerate(episode.turns):
        if marks[place] == mark:
            waiting = tuple(call.model_copy(update={"result": None}) for call in turn.calls)
            return [*episode.turns[:index], turn.model_copy(update={"calls": waiting})]
        place += 1 + sum(call.result is not None for call in turn.calls)
    return []


def _items(turn: Turn, functions: Mapping[str, Record]) -> Iterator[Record]:
    if turn.text:
        yield {"role": turn.role, "content": turn.text}
    for call in turn.calls:
        asked = {**address_of(call, functions), "arguments": arguments_text(call)}
        yield {"type": "function_call", "call_id": call.id, **asked}
    for call in turn.calls:
        if call.result is not None:
            yield {"type": "function_call_output", "call_id": call.id, "output": call.result}
