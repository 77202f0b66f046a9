"""Whether an episode is about a certain user."""

import json
import re
from collections.abc import Iterator
from enum import IntEnum

from pydantic import JsonValue

from etude.episodes.episode import Episode, Scope
from etude.episodes.goals import texts_of
from etude.episodes.redaction import Redactor
from etude.episodes.results import data_in
from etude.skills.skill import Skill
from etude.text import lexicon

USER_FIELD = lexicon.regex("fields.user", re.IGNORECASE)


class Tie(IntEnum):
    """How an episode is tied to a user, the surest last."""

    NONE = 0
    MENTION = 1
    FIELD = 2
    LABEL = 3


class User:
    def __init__(self, id: str, redactor: Redactor) -> None:
        self.id = id
        # One of the library's own patterns may have replaced the id with a marker.
        self._forms = {id, redactor.marker(id), redactor.text(id)}
        forms = "|".join(map(re.escape, self._forms))
        # 42 is no whole value in 142, 42.5, A-42 or 42@example.com.
        whole = rf"(?<!\w)(?<!\w[.@+-])(?:{forms})(?!\w|[.@+-]\w)"
        self._whole = re.compile(whole, re.ASCII | (re.IGNORECASE if "@" in id else 0))

    def is_distinctive(self, is_confirmed: bool) -> bool:
        """Return whether the id cannot well be anything else, such as an amount or a word."""
        has_digit, length = bool(re.search(r"\d", self.id)), len(self.id)
        if self.id.isdigit():
            return length >= (7 if is_confirmed else 10)
        is_code = has_digit and length >= (4 if is_confirmed else 6)
        is_handle = is_confirmed and length >= 6 and not self.id.isalpha()
        return is_code or is_handle or bool(re.fullmatch(r"\S+@\S+", self.id))

    def stands_in(self, text: str) -> bool:
        is_there = "@" in self.id or any(form in text for form in self._forms)
        return is_there and bool(self._whole.search(text))

    def is_in_skill(self, skill: Skill) -> bool:
        texts = (content.decode(errors="replace") for content in skill.files.values())
        is_named = self.is_distinctive(is_confirmed=True) and any(map(self.stands_in, texts))
        return is_named or skill.scope.get("user") == self.id

    def tie_to(self, episode: Episode) -> Tie:
        values: list[JsonValue] = [turn.text for turn in episode.turns]
        values += texts_of(episode.goal) if episode.goal else []
        for call in episode.calls:
            values += [call.arguments, call.result]
        return self.tie_to_data(episode.scope, values)

    def tie_to_data(self, scope: Scope, data: JsonValue) -> Tie:
        if self._whole.fullmatch(scope.get("user", "")):
            return Tie.LABEL
        return max(self._ties([data, dict(scope)], ""), default=Tie.NONE)

    def _ties(self, value: JsonValue, path: str) -> Iterator[Tie]:
        if isinstance(value, dict):
            for name, item in value.items():
                yield from self._ties(name, "")
                yield from self._ties(item, f"{path.rpartition('.')[2]}.{name}")
        elif isinstance(value, list):
            for item in value:
                yield from self._ties(item, path)
        elif value is not None:
            yield from self._ties_in_text(
                value if isinstance(value, str) else json.dumps(value), path
            )

    def _ties_in_text(self, text: str, path: str) -> Iterator[Tie]:
        if self._whole.fullmatch(text):
            yield Tie.FIELD if USER_FIELD.search(path) else Tie.MENTION
        elif "\\" in text or self.stands_in(text):  # An escape may hide it
            data = data_in(text)
            if isinstance(data, dict | list):
                yield from self._ties(data, path)
            elif self.stands_in(text) or self.stands_in(str(data)):
                yield Tie.MENTION
