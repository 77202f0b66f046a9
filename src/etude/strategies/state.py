"""What the driver keeps between the turns of a conversation, and its account of a turn."""

from typing import Literal

from pydantic import BaseModel

from etude.episodes.episode import Frozen

FORMAT = 1
PART = "driver"

Outcome = Literal["active", "suspended", "lost", "dropped", "not triggered", "noticed", "note"]


class Ruling(Frozen):
    """What became of one strategy in one turn."""

    name: str
    outcome: Outcome
    reason: str


class Suspended(Frozen):
    name: str
    need: str
    """The condition or the variable that it waits for."""
    question: str
    """Empty when it is not being asked."""
    turns_waited: int


class Pursued(Frozen):
    name: str
    since: str
    """The fingerprint of the message that raised it."""


class Mind(BaseModel):
    goal: Pursued | None = None
    suspended: list[Suspended] = []
    decided: dict[str, bool] = {}
    """Conditions, by their text."""
    values: dict[str, str] = {}
    """Variables, by their name in braces."""
    noticed: int = 0


class Kept(BaseModel):
    """A turn that is advised twice starts from the same mind, so a retry is never an answer."""

    format: int = FORMAT
    mark: str = ""
    before: Mind = Mind()
    after: Mind = Mind()
    message: str = ""
    rulings: list[Ruling] = []
