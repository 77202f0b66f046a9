"""The strategy form: *when* this, *if* these conditions hold, *do* that."""

from typing import Literal

from pydantic import ConfigDict, Field

from etude.episodes.episode import Frozen
from etude.skills.body import Phrase, parse_body
from etude.skills.skill import Skill, State

FORMAT = 1
FILE_NAME = "strategy.json"
ALWAYS = "always"
"""The `when` of a standing rule."""

StrategyKind = Literal["goal", "how", "parent"]
Channel = Literal["conversation", "thinking", "building"]

_LABELS = {"goal": ("when", "do"), "how": ("to", "do"), "parent": ("goal", "is a")}


class Strategy(Frozen):
    model_config = ConfigDict(populate_by_name=True, strict=True)

    format: int = FORMAT
    when: Phrase
    """The situation that calls it to mind."""
    conditions: tuple[Phrase, ...] = Field(
        default=(), validation_alias="if", serialization_alias="if"
    )
    """What must also hold. Each can be decided, or asked about, by itself."""
    do: Phrase
    words: Phrase
    """The whole strategy as its author put it, which is what a prompt gets."""
    kind: StrategyKind = "how"
    """Whether it says when to take up a goal, or how to reach one.

    A `parent` says that the goal in `when` is a case of the one in `do`, and inherits from it.
    """
    channel: Channel | None = None
    """The one activity that it belongs to, if it does not belong to all."""
    priority: int | None = None
    """Of the goals that one message raises, the highest wins. None counts as 0."""

    @property
    def parts(self) -> list[tuple[str, str]]:
        """The situation, the conditions and the action, each with its label."""
        if self.when == self.do:
            return [("about", self.when)]
        first, last = _LABELS[self.kind]
        conditions = [("if", condition) for condition in self.conditions]
        return [(first, self.when), *conditions, (last, self.do)]

    def to_bytes(self) -> bytes:
        return f"{self.model_dump_json(by_alias=True, exclude_none=True, indent=2)}\n".encode()


class Stored(Strategy):
    """A strategy with its place in the library."""

    name: str
    state: State = "active"
    note: str = ""
    """What a person should know of how it was taken in."""

    def __str__(self) -> str:
        return self.words


def stored(strategy: Strategy, name: str, state: State = "active", note: str = "") -> Stored:
    return Stored(**dict(strategy), name=name, state=state, note=note)


def strategy_in(skill: Skill) -> Strategy:
    return parse_strategy(skill.files[FILE_NAME], skill.name)


def parse_strategy(content: bytes, place: str) -> Strategy:
    """Return the strategy in a `strategy.json`, which messages call `place`."""
    return parse_body(Strategy, content, place, FORMAT, '"when", "do" and "words"')
