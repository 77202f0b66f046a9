"""Writing tests: for another task's request, the call that a caller would make.

Only the request is read, so a test cannot be fitted to its result. A model is asked once for each
wording, and code then reads the other requests that are worded so.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, JsonValue

from etude.episodes.episode import Call
from etude.learn.programs import plain
from etude.learn.programs.code import abstract, lacks_argument
from etude.learn.programs.signatures import Signatures
from etude.llm.errors import ModelError
from etude.llm.models import Models
from etude.llm.questions import Question, Text
from etude.match.slots import place_of
from etude.skills.program import Program
from etude.text.lexicon import CAUTION, words_among
from etude.text.values import NUMBER, kinds_in, to_number
from etude.verify.cases import ProgramCase, parse_call, written

MAX_QUESTIONS = 24
MAX_REQUEST = 1000  # characters. A longer one is not matched against a wording
MAX_TEXTS = 4  # in one wording. More could take long to match
TEXT = ".{1,120}"
REPLY_TOKENS = 300


class BoundCall(BaseModel):
    call: str | None


class Wordings:
    """Requests whose calls are known, and those that differ from one only in its values."""

    def __init__(self, cases: Iterable[ProgramCase]) -> None:
        self._known: dict[str, Call] = {}
        self._wordings: dict[str, _Wording] = {}
        for case in cases:
            self.add(case.request, case.call)

    def add(self, request: str, call: Call) -> None:
        self._known[request] = call
        if wording := _wording_of(request, call):
            self._wordings.setdefault(wording.pattern, wording)

    def call_for(self, request: str) -> Call | None:
        if request in self._known or len(request) > MAX_REQUEST:
            return self._known.get(request)
        return next(
            filter(None, (wording.read(request) for wording in self._wordings.values())), None
        )


class Binder:
    """The first case is the example. `source` is the id of the episode that it came from."""

    def __init__(
        self,
        entry: Program,
        cases: Sequence[ProgramCase],
        models: Models | None,
        source: str,
        tools: Signatures,
    ) -> None:
        self._wordings, self._example = Wordings(cases), (cases[0].request, cases[0].call)
        self._entry, self._models, self._source = entry, models, source
        self._tools = tools
        self._asked: dict[str, Call | None] = {}

    def call_for(self, request: str, source: str | None = None) -> Call | None:
        """Return the call, or None if the program is not for this request or no model can say."""
        if call := self._wordings.call_for(request):
            return call
        if request not in self._asked and len(self._asked) < MAX_QUESTIONS:
            self._asked[request] = call = self._ask(request, source)
            if call:
                self._wordings.add(request, call)
        return call

    def _ask(self, request: str, source: str | None) -> Call | None:
        def check(reply: BoundCall | Text) -> str | None:
            call = self._parsed(reply, request)
            return call if isinstance(call, str) else None

        if not self._models:
            return None
        sources = frozenset({self._source, source or self._source})
        try:
            question = self._question(request, self._models)
            reply = self._models.ask(replace(question, check=check, sources=sources))
        except ModelError:  # One test fewer. The report says if the run stopped early
            return None
        parsed = self._parsed(reply, request)
        return None if isinstance(parsed, str) else parsed

    def _question(self, request: str, models: Models) -> Question[Any]:
        function, (example, call) = abstract(self._entry).source.strip(), self._example
        if not models.has("learner"):
            asked = [plain.only_asked(request)]
            return plain.question(asked, self._tools, [function], models.prompt_tokens)
        data = {"function": function, "example": f"{example}\n{written(call)}", "request": request}
        return Question("bind", "learner", data, BoundCall, max_tokens=REPLY_TOKENS)

    def _parsed(self, reply: BoundCall | Text, request: str) -> Call | str | None:
        if (text := plain.call_in(reply.root) if isinstance(reply, Text) else reply.call) is None:
            return None
        example, known = self._example
        call = parse_call(text, {known.name: [p.name for p in self._entry.parameters]})
        if isinstance(call, str):
            return call
        if lacking := lacks_argument(call, self._entry):
            return lacking
        for name, value in call.arguments.items():
            was_copied = name in known.arguments and _place(known.arguments[name], example)
            if was_copied and value == known.arguments[name] and not _place(value, request):
                return f"{value!r} is from the example, and is not in the new request"
        return call


def _place(value: JsonValue, text: str, *taken: tuple[int, int]) -> tuple[int, int] | None:
    """Return where the text has this very value, as it is written."""
    if isinstance(value, str):
        place = place_of(value, text, taken)
        return place if place and text[slice(*place)] == value else None
    if type(value) not in (int, float):
        return None
    spelled = (m[0] for m in re.finditer(NUMBER, text) if to_number(m[0]) == value)
    return next(filter(None, (place_of(number, text, taken) for number in spelled)), None)


@dataclass(frozen=True)
class _Wording:
    pattern: str
    names: list[str]
    """The parameter for each of its groups."""
    call: Call

    def read(self, request: str) -> Call | None:
        shortest = re.fullmatch(self.pattern, request)
        longest = shortest and re.fullmatch(self.pattern.replace(f"{TEXT}?", TEXT), request)
        if not shortest or not longest or shortest.groups() != longest.groups():
            return None
        arguments = dict(self.call.arguments)
        for name, text in zip(self.names, shortest.groups(), strict=True):
            if not isinstance(was := arguments[name], str):
                arguments[name] = to_number(text)
            elif kinds_in(text) <= kinds_in(was) and not words_among(text, CAUTION):
                arguments[name] = text
            else:
                return None
        return Call(name=self.call.name, arguments=arguments)


def _wording_of(request: str, call: Call) -> _Wording | None:
    values = call.arguments.values()
    are_apart = len(set(map(repr, values))) == len(values)  # or nothing shows which stands where
    if not are_apart or sum(isinstance(value, str) for value in values) > MAX_TEXTS:
        return None
    places: dict[tuple[int, int], str] = {}
    for name, value in call.arguments.items():
        if place := _place(value, request, *places):
            places[place] = name
    pattern, position = "", 0
    for (start, end), name in sorted(places.items()):
        group = f"{TEXT}?" if isinstance(call.arguments[name], str) else NUMBER
        pattern, position = f"{pattern}{re.escape(request[position:start])}({group})", end
    names = [name for _, name in sorted(places.items())]
    return _Wording(pattern + re.escape(request[position:]), names, call)
